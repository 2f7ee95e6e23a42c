/* A connection's parser, and what it has learnt of the newest request. */
#ifndef MICROTASK_PARSER_H
#define MICROTASK_PARSER_H

#include <llhttp.h>

#include "../wire.h"

#if LLHTTP_VERSION_MAJOR < 9 && !LLHTTP_STRICT_MODE
#error "before version 9, llhttp accepts ambiguous requests unless LLHTTP_STRICT_MODE is 1"
#endif

/* The spans point into the head, and so are good only during the call that completes it. */
typedef struct Head {
  Span target, name, value;
  int host_count, coding_count;
  bool is_malformed, has_other_coding, has_empty_coding, expects_continue, expects_other;
  bool says_close, says_keep_alive;
} Head;

/* What the response must know of its request. */
typedef struct Asked {
  bool is_head, is_http_1_0, keeps_alive;
} Asked;

typedef struct Parser {
  llhttp_t llhttp;
  Head head;
  Asked asked;
  Pile pile;      /* the head so far, if it has come in pieces */
  char last_byte; /* of those that `has_plain_lines` has seen */
  uint64_t max_head_size, max_body_size;
  uint64_t body_size;        /* so far */
  uint64_t framing_size;     /* of the chunks' lines and the trailers since the body's last byte */
  struct BodyOutput *output; /* during `parser_read_body` */
} Parser;

/* llhttp's callbacks while it reads a head that is in one piece. */
INTERNAL int note_target(llhttp_t *llhttp, const char *at, size_t size);
INTERNAL int note_name(llhttp_t *llhttp, const char *at, size_t size);
INTERNAL int note_value(llhttp_t *llhttp, const char *at, size_t size);
INTERNAL int note_header(llhttp_t *llhttp);

/* Gives the status that refuses a request whose head llhttp has accepted, or else 0. */
INTERNAL int judge_request(const Parser *parser, Span head);

/*
 * llhttp lets some bare LFs and folded lines through. A proxy in front might find the end of a
 * request elsewhere than we do, so both are refused.
 */
INTERNAL bool has_plain_lines(Parser *parser, Span piece);

INTERNAL void parser_init(Parser *parser, uint64_t max_head_size, uint64_t max_body_size);

/* A read gives one of these, or else the status that refuses the request. */
enum { READ_PART, READ_WHOLE };

/*
 * [-0, +?, m] Takes bytes from the start of the input, which lies in the string at `text`. For a
 * whole head it pushes its text, the method, the target and the path. `holder` is as for
 * `pile_add`.
 */
INTERNAL int parser_read_head(lua_State *L, Parser *parser, Span *input, int holder, int text);

/* [-0, +1, m] Takes bytes in the same way, and pushes those that are the body's own. */
INTERNAL int parser_read_body(lua_State *L, Parser *parser, Span *input);

/* After a whole head. */
static inline bool parser_expects_body(const Parser *parser) {
  return (parser->llhttp.flags & F_CHUNKED) != 0 || parser->llhttp.content_length > 0;
}

/* Makes it ready for a new message. */
INTERNAL void parser_reset(Parser *parser);

static inline int pause_llhttp(llhttp_t *llhttp) {
  (void)llhttp;
  return HPE_PAUSED;
}

/* Gives how many bytes of the input llhttp has taken, given the result of `llhttp_execute`. */
static inline size_t count_taken(const Parser *parser, llhttp_errno_t result, Span input) {
  if (result != HPE_PAUSED) return input.size;
  return (size_t)(llhttp_get_error_pos(&parser->llhttp) - input.at);
}

#endif
