/*
 * Writing a response's head, with its body if that is small. The headers that say where a response
 * ends are always ours, and every byte of a handler's is checked.
 */
#include <math.h>
#include <stdio.h>
#include <time.h>

#include "parser.h"

/* A longer body is sent by itself, and is not copied. */
#define MAX_JOINED_SIZE ((size_t)64 * 1024)
#define NO_LENGTH (-1)
#define PUT(draft, literal) put(draft, literal, sizeof(literal) - 1)

/* The arguments, and three more slots, since only the buffer may use the top of the stack. */
enum { STATUS = 2, HEADERS, DEFAULT_TYPE, BODY, MUST_CLOSE, HEADER_NAME, HEADER_VALUE, ITEM };

typedef struct Draft {
  lua_State *L;
  luaL_Buffer text;
  Asked asked;
  int status;
  lua_Integer length; /* of the body */
  bool has_date, has_type, has_upgrade, must_close;
} Draft;

/* The date changes once a second, and formatting it costs more than the rest of a head. */
typedef struct DateLine {
  time_t second;
  char text[80];
} DateLine;

/* It does what `luaL_addlstring` does, but a literal's few bytes are then copied with no call. */
static inline void put(Draft *draft, const char *bytes, size_t size) {
  luaL_Buffer *text = &draft->text;
  if (size == 0) return;
  memcpy(text->size - text->n >= size ? text->b + text->n : luaL_prepbuffsize(text, size), bytes,
         size);
  luaL_addsize(text, size);
}

/* `strftime` would follow the program's locale. */
static void put_date(Draft *draft) {
  static const char DAYS[] = "SunMonTueWedThuFriSat";
  static const char MONTHS[] = "JanFebMarAprMayJunJulAugSepOctNovDec";
  DateLine *line = lua_touserdata(draft->L, lua_upvalueindex(2));
  time_t now = time(NULL);
  struct tm parts;
  if (now != line->second && gmtime_r(&now, &parts) != NULL) {
    (void)snprintf(line->text, sizeof line->text, "date: %.3s, %02d %.3s %d %02d:%02d:%02d GMT\r\n",
                   DAYS + (ptrdiff_t)3 * parts.tm_wday, parts.tm_mday,
                   MONTHS + (ptrdiff_t)3 * parts.tm_mon, parts.tm_year + 1900, parts.tm_hour,
                   parts.tm_min, parts.tm_sec);
    line->second = now;
  }
  luaL_addstring(&draft->text, line->text);
}

static void put_count(Draft *draft, lua_Integer count) {
  char digits[24];
  size_t first = sizeof digits;
  do {
    digits[--first] = (char)('0' + count % 10);
    count /= 10;
  } while (count > 0);
  put(draft, digits + first, sizeof digits - first);
}

static bool has_control_byte(Span text) {
  for (size_t i = 0; i < text.size; i++) {
    unsigned char byte = (unsigned char)text.at[i];
    if ((byte < ' ' && byte != '\t') || byte == 0x7f) return true;
  }
  return false;
}

static const char *note_length(Draft *draft, Span value) {
  lua_Integer length = 0;
  if (value.size == 0 || value.size > 18 || strspn(value.at, "0123456789") != value.size)
    return "the header %q must be a whole number";
  for (size_t i = 0; i < value.size; i++) length = 10 * length + (value.at[i] - '0');
  if (draft->length != NO_LENGTH && draft->length != length)
    return "the header %q does not match the body";
  draft->length = length;
  return NULL;
}

/* These give a problem, as a format for the header's name, or else NULL. */
static const char *put_header_line(Draft *draft, Span name, int slot) {
  bool is_number = lua_type(draft->L, slot) == LUA_TNUMBER;
  if (is_number ? !isfinite(lua_tonumber(draft->L, slot)) : !lua_isstring(draft->L, slot))
    return "the header %q must be text, a finite number or a list of those";
  if (is_number) {
    int is_whole = false;
    /* Division gives a float, whose ".0" no client would accept. */
    lua_Integer whole = lua_tointegerx(draft->L, slot, &is_whole);
    if (is_whole) lua_pushinteger(draft->L, whole), lua_replace(draft->L, slot);
  }
  Span value = check_span(draft->L, slot);
  if (has_control_byte(value)) return "the header %q has a line break or another control byte";
  if (is_word(name, "content-length")) return note_length(draft, value);
  if (is_word(name, "transfer-encoding")) return NULL;
  if (is_word(name, "connection")) {
    draft->must_close |= lists_word(value, "close");
    return NULL;
  }
  draft->has_date |= is_word(name, "date");
  draft->has_type |= is_word(name, "content-type");
  draft->has_upgrade |= is_word(name, "upgrade");
  put(draft, name.at, name.size);
  PUT(draft, ": ");
  put(draft, value.at, value.size);
  PUT(draft, "\r\n");
  return NULL;
}

static lua_Unsigned count_keys(lua_State *L, int table) {
  lua_Unsigned count = 0;
  for (lua_pushnil(L); lua_next(L, table) != 0; lua_pop(L, 1)) count++;
  return count;
}

static const char *put_header(Draft *draft) {
  lua_State *L = draft->L;
  Span name = lua_type(L, HEADER_NAME) == LUA_TSTRING ? check_span(L, HEADER_NAME) : (Span){0};
  if (name.size == 0 || !is_made_of(name, "!#$%&'*+-.^_`|~")) return "%q is not a header's name";
  if (!lua_istable(L, HEADER_VALUE)) return put_header_line(draft, name, HEADER_VALUE);
  const char *problem = NULL;
  lua_Unsigned count = count_keys(L, HEADER_VALUE);
  for (lua_Unsigned index = 1; index <= count && problem == NULL; index++) {
    lua_rawgeti(L, HEADER_VALUE, (lua_Integer)index);
    lua_replace(L, ITEM);
    problem = put_header_line(draft, name, ITEM);
  }
  return problem;
}

static const char *put_given_headers(Draft *draft) {
  lua_State *L = draft->L;
  const char *problem = NULL;
  while (problem == NULL) {
    lua_pushvalue(L, HEADER_NAME);
    if (lua_next(L, HEADERS) == 0) break;
    lua_replace(L, HEADER_VALUE);
    lua_replace(L, HEADER_NAME);
    problem = put_header(draft);
  }
  return problem;
}

/* Gives how the body's end will be known, or NULL if no body may follow. */
static const char *put_framing(Draft *draft) {
  int status = draft->status;
  if (status == 101 || status == 204) return NULL;
  if (status == 205) draft->length = 0;
  bool is_empty = draft->asked.is_head || status == 304 || status == 205;
  if (draft->length != NO_LENGTH) {
    PUT(draft, "content-length: ");
    put_count(draft, draft->length);
    PUT(draft, "\r\n");
    return is_empty ? NULL : "length";
  }
  if (is_empty) return NULL;
  draft->must_close |= draft->asked.is_http_1_0;
  if (draft->asked.is_http_1_0) return "close";
  PUT(draft, "transfer-encoding: chunked\r\n");
  return "chunked";
}

static void put_own_headers(Draft *draft) {
  int status = draft->status;
  bool has_content = status != 204 && status != 205 && status != 304;
  if (has_content && !draft->has_type && lua_isstring(draft->L, DEFAULT_TYPE)) {
    PUT(draft, "content-type: ");
    luaL_addstring(&draft->text, lua_tostring(draft->L, DEFAULT_TYPE));
    PUT(draft, "\r\n");
  }
  if (!draft->has_date) put_date(draft);
  if (draft->has_upgrade) PUT(draft, "connection: upgrade\r\n");
  if (status == 101) return;
  if (draft->must_close)
    PUT(draft, "connection: close\r\n");
  else if (draft->asked.is_http_1_0)
    PUT(draft, "connection: keep-alive\r\n");
}

/* A HEAD or a 304 that has no body may state the length of the one that it stands for. */
static lua_Integer find_length(const Draft *draft, Span body, bool is_stream) {
  bool may_stand_in = (draft->asked.is_head && body.size == 0) || draft->status == 304;
  return is_stream || may_stand_in ? NO_LENGTH : (lua_Integer)body.size;
}

static void begin_draft(lua_State *L, Draft *draft) {
  const Parser *parser = check_object(L);
  lua_Integer status = luaL_checkinteger(L, STATUS);
  luaL_argcheck(L, status >= 100 && status <= 999, STATUS, "it must have three digits");
  lua_settop(L, MUST_CLOSE);
  lua_settop(L, ITEM);
  draft->L = L;
  draft->asked = parser->asked;
  draft->status = (int)status;
  draft->has_date = draft->has_type = draft->has_upgrade = false;
  draft->must_close = lua_toboolean(L, MUST_CLOSE) || !parser->asked.keeps_alive;
  luaL_buffinit(L, &draft->text);
  PUT(draft, "HTTP/1.1 ");
  put_count(draft, status);
  PUT(draft, " ");
  luaL_addstring(&draft->text, find_reason(draft->status));
  PUT(draft, "\r\n");
}

static int wire_format_response(lua_State *L) {
  Draft draft;
  begin_draft(L, &draft);
  Span body = lua_type(L, BODY) == LUA_TSTRING ? check_span(L, BODY) : (Span){0};
  bool is_stream = body.at == NULL && !lua_isnil(L, BODY);
  draft.length = find_length(&draft, body, is_stream);
  const char *problem = lua_istable(L, HEADERS) ? put_given_headers(&draft) : NULL;
  if (problem != NULL) {
    luaL_pushfail(L);
    lua_pushstring(L, problem);
    lua_pushvalue(L, HEADER_NAME);
    return 3;
  }
  if (draft.length == NO_LENGTH && body.at != NULL && draft.status != 304) draft.length = 0;
  const char *framing = put_framing(&draft);
  put_own_headers(&draft);
  PUT(&draft, "\r\n");
  bool is_joined = !is_stream && body.size <= MAX_JOINED_SIZE;
  if (framing != NULL && is_joined) put(&draft, body.at, body.size);
  luaL_pushresult(&draft.text);
  lua_pushboolean(L, draft.must_close);
  if (framing == NULL || is_joined) return 2;
  lua_pushstring(L, framing);
  lua_pushinteger(L, draft.length);
  return 4;
}

static int wire_find_reason(lua_State *L) {
  lua_pushstring(L, find_reason((int)luaL_checkinteger(L, 1)));
  return 1;
}

void define_response(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"formatResponse", wire_format_response}, {"findReason", wire_find_reason}, {NULL, NULL}};
  luaL_newmetatable(L, PARSER_TYPE);
  *(DateLine *)lua_newuserdatauv(L, sizeof(DateLine), 0) = (DateLine){0};
  luaL_setfuncs(L, functions, 2);
}
