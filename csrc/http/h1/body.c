/* Reading a request's body, without the lines that frame its chunks. */
#include "parser.h"

/* The longest size of a chunk, and two line breaks. */
#define PLAIN_FRAMING_SIZE 20

/* llhttp's callbacks must not raise, so there is room for the whole input before they run. */
typedef struct BodyOutput {
  char *bytes;
  size_t size;
  const char *judged; /* the input before this has been accounted for */
  int refusal;
} BodyOutput;

/* Accounts for the input up to `end`, none of which is the body's own. */
static void judge_framing_bytes(Parser *parser, const char *end) {
  BodyOutput *output = parser->output;
  Span framing = {output->judged, (size_t)(end - output->judged)};
  parser->framing_size += framing.size;
  if (!has_plain_lines(parser, framing))
    output->refusal = 400;
  else if (parser->framing_size > parser->max_head_size)
    output->refusal = 431;
}

static int take_body_bytes(llhttp_t *llhttp, const char *at, size_t size) {
  Parser *parser = llhttp->data;
  BodyOutput *output = parser->output;
  if (size == 0) return 0;
  judge_framing_bytes(parser, at);
  /* Extensions count as part of the body, or they would have no limit. */
  if (parser->framing_size > PLAIN_FRAMING_SIZE)
    parser->body_size += parser->framing_size - PLAIN_FRAMING_SIZE;
  parser->body_size += size;
  if (parser->body_size > parser->max_body_size) output->refusal = 413;
  parser->framing_size = 0;
  parser->last_byte = '\0';
  memcpy(output->bytes + output->size, at, size);
  output->size += size;
  output->judged = at + size;
  return output->refusal != 0 ? -1 : 0;
}

/* A chunk that is too large is refused by its stated size, before its bytes have come. */
static int judge_chunk_size(llhttp_t *llhttp) {
  Parser *parser = llhttp->data;
  if (llhttp->content_length <= parser->max_body_size - parser->body_size) return 0;
  parser->output->refusal = 413;
  return -1;
}

static const llhttp_settings_t READ_BODY = {
    .on_body = take_body_bytes,
    .on_chunk_header = judge_chunk_size,
    .on_message_complete = pause_llhttp,
};

int parser_read_body(lua_State *L, Parser *parser, Span *rest) {
  Span input = *rest;
  /* Without chunks, what follows the body needs no room. */
  uint64_t left = parser->llhttp.content_length;
  if ((parser->llhttp.flags & F_CHUNKED) == 0 && input.size > left) input.size = left;
  luaL_Buffer buffer;
  BodyOutput output = {.bytes = luaL_buffinitsize(L, &buffer, input.size), .judged = input.at};
  parser->output = &output;
  parser->llhttp.settings = (void *)&READ_BODY;
  llhttp_errno_t result = llhttp_execute(&parser->llhttp, input.at, input.size);
  const char *end = input.at + count_taken(parser, result, input);
  if (result == HPE_OK || result == HPE_PAUSED)
    judge_framing_bytes(parser, end);
  else if (output.refusal == 0)
    output.refusal = 400;
  parser->output = NULL;
  luaL_pushresultsize(&buffer, output.size);
  if (output.refusal != 0) return output.refusal;
  *rest = skip(*rest, (size_t)(end - input.at));
  if (result != HPE_PAUSED) return READ_PART;
  parser_reset(parser);
  return READ_WHOLE;
}
