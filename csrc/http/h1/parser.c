/*
 * Reading heads. Most arrive in one piece, and llhttp's spans then point into it. One that comes in
 * pieces is skimmed, so that a fault is found at once, and is read again when it is whole.
 */
#include "parser.h"

static const llhttp_settings_t READ_HEAD = {
    .on_url = note_target,
    .on_header_field = note_name,
    .on_header_value = note_value,
    .on_header_value_complete = note_header,
    .on_headers_complete = pause_llhttp,
};
static const llhttp_settings_t SKIM_HEAD = {.on_headers_complete = pause_llhttp};

void parser_reset(Parser *parser) {
  llhttp_reset(&parser->llhttp);
  parser->llhttp.settings = (void *)&READ_HEAD;
  parser->head = (Head){0};
  parser->last_byte = '\0';
  parser->body_size = parser->framing_size = 0;
}

void parser_init(Parser *parser, uint64_t max_head_size, uint64_t max_body_size) {
  *parser = (Parser){.max_head_size = max_head_size, .max_body_size = max_body_size};
  llhttp_init(&parser->llhttp, HTTP_REQUEST, &READ_HEAD);
  parser->llhttp.data = parser;
}

/* [-0, +1, m] Usually the head is the whole of the text, and need not be copied. */
static Span push_whole_head(lua_State *L, Parser *parser, Span last_piece, int holder, int text) {
  if (parser->pile.size == 0) {
    if (last_piece.size == lua_rawlen(L, text))
      lua_pushvalue(L, text);
    else
      lua_pushlstring(L, last_piece.at, last_piece.size);
    return last_piece;
  }
  pile_add(L, holder, &parser->pile, last_piece);
  lua_pushlstring(L, parser->pile.bytes, parser->pile.size);
  pile_clear(L, holder, &parser->pile);
  Span head = check_span(L, -1);
  parser_reset(parser);
  llhttp_execute(&parser->llhttp, head.at, head.size);
  return head;
}

/* The head is on top. */
static int take_request(lua_State *L, Parser *parser, Span head) {
  llhttp_t *llhttp = &parser->llhttp;
  bool is_http_1_0 = llhttp->http_major == 1 && llhttp->http_minor == 0;
  bool keeps_alive = !parser->head.says_close && (!is_http_1_0 || parser->head.says_keep_alive);
  parser->asked = (Asked){llhttp->method == HTTP_HEAD, is_http_1_0, keeps_alive};
  int status = judge_request(parser, head);
  if (status != 0) return status;
  lua_pushstring(L, llhttp_method_name(llhttp->method));
  if (!push_target_and_path(L, parser->head.target)) return 400;
  if (parser_expects_body(parser))
    llhttp_resume(llhttp);
  else
    parser_reset(parser);
  return READ_WHOLE;
}

/* Some clients send a line break after a body, and RFC 9112 has a server ignore it. */
static Span skip_empty_lines(Span input) {
  while (input.size > 0 && (input.at[0] == '\r' || input.at[0] == '\n'))
    input = (Span){input.at + 1, input.size - 1};
  return input;
}

/* llhttp has one error for a version that it does not know, and for one that is malformed. */
static int judge_fault(const Parser *parser, llhttp_errno_t fault) {
  bool is_later = parser->llhttp.http_major > 1 || parser->llhttp.http_minor > 1;
  return fault == HPE_INVALID_VERSION && is_later ? 505 : 400;
}

int parser_read_head(lua_State *L, Parser *parser, Span *input, int holder, int text) {
  if (parser->pile.size == 0) *input = skip_empty_lines(*input);
  parser->asked = (Asked){0};
  uint64_t room = parser->max_head_size - parser->pile.size;
  bool is_cut = input->size >= room;
  Span piece = {input->at, is_cut ? room : input->size};
  llhttp_errno_t result = llhttp_execute(&parser->llhttp, piece.at, piece.size);
  if (result != HPE_OK && result != HPE_PAUSED) return judge_fault(parser, result);
  piece.size = count_taken(parser, result, piece);
  if (!has_plain_lines(parser, piece)) return 400;
  if (result == HPE_OK && is_cut) return 431;
  *input = skip(*input, piece.size);
  if (result == HPE_PAUSED)
    return take_request(L, parser, push_whole_head(L, parser, piece, holder, text));
  pile_add(L, holder, &parser->pile, piece);
  if (parser->pile.size > 0) parser->llhttp.settings = (void *)&SKIM_HEAD;
  return READ_PART;
}
