#include "response.h"

#include <stdio.h>

/* `strftime` would follow the program's locale. */
static Span format_date(DateCache *date, time_t second) {
  static const char DAYS[] = "SunMonTueWedThuFriSat";
  static const char MONTHS[] = "JanFebMarAprMayJunJulAugSepOctNovDec";
  struct tm parts;
  char text[80];
  if (second != date->second && gmtime_r(&second, &parts) != NULL) {
    (void)snprintf(text, sizeof text, "%.3s, %02d %.3s %04d %02d:%02d:%02d GMT",
                   DAYS + (ptrdiff_t)3 * parts.tm_wday, parts.tm_mday,
                   MONTHS + (ptrdiff_t)3 * parts.tm_mon, parts.tm_year + 1900, parts.tm_hour,
                   parts.tm_min, parts.tm_sec);
    memcpy(date->text, text, sizeof date->text);
    date->second = second;
  }
  return (Span){date->text, sizeof date->text - 1};
}

/* The cache is its upvalue, since the same file is often asked for many times in a row. */
static int wire_format_date(lua_State *L) {
  Span text = format_date(lua_touserdata(L, lua_upvalueindex(1)), luaL_checkinteger(L, 1));
  lua_pushlstring(L, text.at, text.size);
  return 1;
}

void define_dates(lua_State *L) {
  *(DateCache *)lua_newuserdatauv(L, sizeof(DateCache), 0) = (DateCache){.second = -1};
  lua_pushcclosure(L, wire_format_date, 1);
  lua_setfield(L, -2, "formatDate");
}

/* The headers that say where a response ends are always ours. */
static void take_given_header(Fields *fields, Span name, Span value) {
  Response *response = (Response *)fields;
  if (is_word(name, "connection")) {
    response->says_close |= lists_word(value, "close");
  } else if (!is_word(name, "transfer-encoding")) {
    response->has_date |= is_word(name, "date");
    response->has_type |= is_word(name, "content-type");
    response->has_upgrade |= is_word(name, "upgrade");
    response->put(response, name, value);
  }
}

void response_begin(lua_State *L, Response *response) {
  lua_Integer status = lua_tointeger(L, RESPONSE_STATUS);
  luaL_argcheck(L, status >= 100 && status <= 999, RESPONSE_STATUS, "it must have three digits");
  luaL_argcheck(L, lua_gettop(L) <= RESPONSE_BODY, RESPONSE_BODY + 1, "it is one too many");
  lua_settop(L, RESPONSE_TOP);
  *response = (Response){.fields = {L, RESPONSE_BODY + 1, NO_LENGTH, take_given_header},
                         .status = (int)status};
  response->body.at = lua_tolstring(L, RESPONSE_BODY, &response->body.size);
  response->is_stream = response->body.at == NULL && lua_toboolean(L, RESPONSE_BODY);
}

/* A HEAD or a 304 that has no body may state the length of the one that it stands for. */
static lua_Integer find_length(const Response *response, bool is_for_head) {
  bool may_stand_in = (is_for_head && response->body.size == 0) || response->status == 304;
  return response->is_stream || may_stand_in ? NO_LENGTH : (lua_Integer)response->body.size;
}

static void put_length(Response *response) {
  Fields *fields = &response->fields;
  int status = response->status;
  bool is_empty_string = fields->length == NO_LENGTH && response->body.at != NULL && status != 304;
  if (is_empty_string || status == 205) fields->length = 0;
  if (fields->length == NO_LENGTH || status == 101 || status == 204) return;
  char room[MAX_COUNT_SIZE];
  response->put(response, LITERAL("content-length"), format_count(room, fields->length));
}

const char *response_put_headers(Response *response, bool is_for_head, DateCache *date) {
  lua_State *L = response->fields.L;
  response->fields.length = find_length(response, is_for_head);
  const char *problem =
      lua_istable(L, RESPONSE_HEADERS) ? fields_walk(&response->fields, RESPONSE_HEADERS) : NULL;
  if (problem != NULL) return problem;
  put_length(response);
  int status = response->status;
  bool has_content = status != 101 && status != 204 && status != 205 && status != 304;
  response->has_body = has_content && !is_for_head;
  Span type = {0};
  type.at = lua_tolstring(L, RESPONSE_DEFAULT_TYPE, &type.size);
  if (has_content && !response->has_type && type.at != NULL)
    response->put(response, LITERAL("content-type"), type);
  if (!response->has_date) response->put(response, LITERAL("date"), format_date(date, time(NULL)));
  return NULL;
}
