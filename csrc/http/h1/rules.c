/* The rules of RFC 9110 and 9112 for a request's head that llhttp leaves to its user. */
#include "parser.h"

int note_target(llhttp_t *llhttp, const char *at, size_t size) {
  ((Parser *)llhttp->data)->head.target = (Span){at, size};
  return 0;
}

int note_name(llhttp_t *llhttp, const char *at, size_t size) {
  Head *head = &((Parser *)llhttp->data)->head;
  head->name = (Span){at, size};
  head->value = (Span){at, 0};
  return 0;
}

int note_value(llhttp_t *llhttp, const char *at, size_t size) {
  ((Parser *)llhttp->data)->head.value = trim_end((Span){at, size});
  return 0;
}

/* llhttp misreads a tab here, and also obeys `proxy-connection`. */
static void note_connection(Head *head) {
  head->says_close |= lists_word(head->value, "close");
  head->says_keep_alive |= lists_word(head->value, "keep-alive");
}

int note_header(llhttp_t *llhttp) {
  Head *head = &((Parser *)llhttp->data)->head;
  if (is_word(head->name, "host")) {
    head->host_count++;
    head->is_malformed |= head->value.size > 0 && !is_authority(head->value);
  } else if (is_word(head->name, "transfer-encoding")) {
    head->coding_count++;
    head->has_other_coding |= !is_word(head->value, "chunked");
    head->has_empty_coding |= head->value.size == 0;
  } else if (is_word(head->name, "connection")) {
    note_connection(head);
  } else if (is_word(head->name, "expect")) {
    head->expects_other |= !read_expectations(head->value, &head->expects_continue);
  }
  head->is_malformed |= head->name.size == 0;
  head->name.size = 0;
  return 0;
}

static bool may_follow(char first, char second) {
  return (first == '\r') == (second == '\n') &&
         !(first == '\n' && (second == ' ' || second == '\t'));
}

/* Looks at the neighbours of each such byte. The piece is not empty. */
static bool fits_everywhere(Span piece, char byte) {
  const char *last = piece.at + piece.size - 1;
  for (const char *at = piece.at; (at = memchr(at, byte, (size_t)(last + 1 - at))) != NULL; at++) {
    if (at > piece.at && !may_follow(at[-1], byte)) return false;
    if (at < last && !may_follow(byte, at[1])) return false;
  }
  return true;
}

bool has_plain_lines(Parser *parser, Span piece) {
  if (piece.size == 0) return true;
  bool joins = may_follow(parser->last_byte, piece.at[0]);
  parser->last_byte = piece.at[piece.size - 1];
  return joins && fits_everywhere(piece, '\r') && fits_everywhere(piece, '\n');
}

/* llhttp also knows RTSP, and requests with no version. */
static bool names_http(Span head, Span target) {
  const char *after = target.at + target.size;
  size_t left = head.size - (size_t)(after - head.at);
  return left > strlen(" HTTP/") && memcmp(after, " HTTP/", strlen(" HTTP/")) == 0;
}

static bool is_good_target(Span target, int method) {
  if (target.at[0] == '*') return target.size == 1 && method == HTTP_OPTIONS;
  return target.at[0] == '/' || is_authority(find_authority(target));
}

static int judge_framing(const Parser *parser) {
  const Head *head = &parser->head;
  if (head->coding_count == 0)
    return parser->llhttp.content_length > parser->max_body_size ? 413 : 0;
  bool ends_chunked = (parser->llhttp.flags & F_CHUNKED) != 0 && !head->has_empty_coding;
  bool has_length = (parser->llhttp.flags & F_CONTENT_LENGTH) != 0;
  if (!ends_chunked || has_length || parser->asked.is_http_1_0) return 400;
  if (head->has_other_coding) return 501;
  return head->coding_count > 1 ? 400 : 0;
}

int judge_request(const Parser *parser, Span head) {
  const Head *facts = &parser->head;
  bool is_http_1_0 = parser->asked.is_http_1_0;
  if (facts->target.size == 0 || !names_http(head, facts->target)) return 400;
  if (parser->llhttp.http_major != 1) return 505;
  if (parser->llhttp.method == HTTP_CONNECT) return 501;
  if (!is_good_target(facts->target, parser->llhttp.method)) return 400;
  if (facts->is_malformed || facts->host_count > 1) return 400;
  if (facts->host_count == 0 && !is_http_1_0) return 400;
  int status = judge_framing(parser);
  return status == 0 && facts->expects_other && !is_http_1_0 ? 417 : status;
}

#define LIST_METHOD(number, name, text) #text,

void define_methods(lua_State *L) {
  static const char *const METHODS[] = {HTTP_METHOD_MAP(LIST_METHOD)};
  lua_newtable(L);
  for (size_t i = 0; i < sizeof METHODS / sizeof *METHODS; i++) {
    lua_pushboolean(L, true);
    lua_setfield(L, -2, METHODS[i]);
  }
  lua_setfield(L, -2, "METHODS");
}
