/* The table of a head's headers. Most handlers never ask for it, so the head is read again. */
#include "parser.h"

/* Where things are on the stack. A name that repeats has a list of its later values. */
enum { FIRST_VALUES = 3, REPEATS, NAME };

/* This parser lives on the C stack and owns nothing, so its callbacks may raise. */
static int add_header(llhttp_t *llhttp) {
  const Parser *parser = llhttp->data;
  lua_State *L = parser->thread;
  Span name = parser->head.name;
  luaL_Buffer buffer;
  char *lower = luaL_buffinitsize(L, &buffer, name.size);
  for (size_t i = 0; i < name.size; i++) lower[i] = to_lower(name.at[i]);
  luaL_pushresultsize(&buffer, name.size);
  lua_pushvalue(L, NAME);
  if (lua_rawget(L, FIRST_VALUES) == LUA_TNIL) {
    lua_pop(L, 1);
    lua_pushlstring(L, parser->head.value.at, parser->head.value.size);
    lua_rawset(L, FIRST_VALUES);
    return 0;
  }
  luaL_getsubtable(L, REPEATS, lua_tostring(L, NAME));
  lua_pushlstring(L, parser->head.value.at, parser->head.value.size);
  lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
  lua_settop(L, REPEATS);
  return 0;
}

static int wire_parse_headers(lua_State *L) {
  static const llhttp_settings_t settings = {
      .on_header_field = note_name,
      .on_header_value = note_value,
      .on_header_value_complete = add_header,
      .on_headers_complete = pause_llhttp,
  };
  Span head = check_span(L, 1);
  Parser parser = {.thread = L};
  llhttp_init(&parser.llhttp, lua_toboolean(L, 2) ? HTTP_RESPONSE : HTTP_REQUEST, &settings);
  parser.llhttp.data = &parser;
  lua_settop(L, 2);
  lua_createtable(L, 0, 8);
  lua_newtable(L);
  llhttp_execute(&parser.llhttp, head.at, head.size);
  return 2;
}

void define_headers(lua_State *L) {
  static const luaL_Reg functions[] = {{"parseHeaders", wire_parse_headers}, {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
}
