#include "format.h"

/* A longer body is sent by itself, and is not copied. */
#define MAX_JOINED_SIZE ((size_t)64 * 1024)

/* It does what `luaL_prepbuffsize` and `luaL_addsize` do, with no call while there is room. */
static inline char *extend(luaL_Buffer *text, size_t size) {
  char *end = text->size - text->n >= size ? text->b + text->n : luaL_prepbuffsize(text, size);
  luaL_addsize(text, size);
  return end;
}

static inline char *copy(char *to, Span bytes) {
  return (char *)memcpy(to, bytes.at, bytes.size) + bytes.size;
}

static inline void put(Draft *draft, Span bytes) {
  copy(extend(&draft->text, bytes.size), bytes);
}

static void put_header(Response *response, Span name, Span value) {
  char *line = extend(&((Draft *)response)->text, name.size + value.size + strlen(": \r\n"));
  copy(copy(copy(copy(line, name), LITERAL(": ")), value), LITERAL("\r\n"));
}

static void put_status_line(Draft *draft, int status) {
  char room[MAX_COUNT_SIZE];
  const char *reason = find_reason(status);
  put(draft, LITERAL("HTTP/1.1 "));
  put(draft, format_count(room, status));
  put(draft, LITERAL(" "));
  put(draft, (Span){reason, strlen(reason)});
  put(draft, LITERAL("\r\n"));
}

/* Gives how the body's end will be known. */
static const char *put_framing(Draft *draft, Asked asked) {
  if (draft->response.fields.length != NO_LENGTH) return "length";
  draft->must_close |= asked.is_http_1_0;
  if (asked.is_http_1_0) return "close";
  put(draft, LITERAL("transfer-encoding: chunked\r\n"));
  return "chunked";
}

static void put_connection(Draft *draft, Asked asked) {
  if (draft->response.has_upgrade) put(draft, LITERAL("connection: upgrade\r\n"));
  if (draft->response.status == 101) return;
  if (draft->must_close)
    put(draft, LITERAL("connection: close\r\n"));
  else if (asked.is_http_1_0)
    put(draft, LITERAL("connection: keep-alive\r\n"));
}

const char *format_response(lua_State *L, Draft *draft, Asked asked, DateCache *date) {
  Response *response = &draft->response;
  response_begin(L, response);
  response->put = put_header;
  luaL_buffinit(L, &draft->text);
  put_status_line(draft, response->status);
  const char *problem = response_put_headers(response, asked.is_head, date);
  if (problem != NULL) return problem;
  draft->must_close |= response->says_close || !asked.keeps_alive;
  draft->framing = response->has_body ? put_framing(draft, asked) : NULL;
  put_connection(draft, asked);
  put(draft, LITERAL("\r\n"));
  if (draft->framing == NULL || response->is_stream || response->body.size > MAX_JOINED_SIZE)
    return NULL;
  if (response->body.size > 0) put(draft, response->body);
  draft->framing = NULL;
  return NULL;
}
