/*
 * The module `microtask.io.fields`: headers by lower-case name, from a program's table or from the
 * lines of a head. `lua/microtask/io/types/fields.lua` describes it.
 */
#include "fields.h"

/* Where things are on the stack. A name that repeats has a list of all its values. */
enum { SOURCE = 1, FIRST_VALUES, REPEATS, WALK_SLOTS, NAME = WALK_SLOTS + FIELD_SLOTS, VALUE };

/* [-0, +0, m] The name and the value are in their slots, and the name's first value is on top. */
static void add_repeat(lua_State *L) {
  if (lua_isnil(L, REPEATS)) {
    lua_newtable(L);
    lua_replace(L, REPEATS);
  }
  if (!luaL_getsubtable(L, REPEATS, lua_tostring(L, NAME))) {
    lua_pushvalue(L, -2);
    lua_rawseti(L, -2, 1);
  }
  lua_pushvalue(L, VALUE);
  lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
}

static void add_header(Fields *fields, Span name, Span value) {
  lua_State *L = fields->L;
  luaL_Buffer buffer;
  char *lower = luaL_buffinitsize(L, &buffer, name.size);
  for (size_t i = 0; i < name.size; i++) lower[i] = to_lower(name.at[i]);
  luaL_pushresultsize(&buffer, name.size);
  lua_pushlstring(L, value.at, value.size);
  lua_pushvalue(L, NAME);
  if (lua_rawget(L, FIRST_VALUES) == LUA_TNIL) {
    lua_pop(L, 1);
    lua_rawset(L, FIRST_VALUES);
  } else {
    add_repeat(L);
    lua_settop(L, NAME - 1);
  }
}

static Fields begin_gathering(lua_State *L) {
  lua_settop(L, SOURCE);
  lua_createtable(L, 0, 8);
  lua_settop(L, NAME - 1);
  return (Fields){.L = L, .first_slot = WALK_SLOTS, .length = NO_LENGTH, .take = add_header};
}

static int fields_read_table(lua_State *L) {
  luaL_checktype(L, SOURCE, LUA_TTABLE);
  Fields fields = begin_gathering(L);
  const char *problem = fields_walk(&fields, SOURCE);
  if (problem != NULL) return push_problem(&fields, problem);
  if (fields.length != NO_LENGTH) {
    lua_pushfstring(L, "%I", fields.length);
    lua_setfield(L, FIRST_VALUES, "content-length");
  }
  lua_settop(L, REPEATS);
  return 2;
}

/* Cuts the first line off the text, and gives it without its line break. */
static Span take_line(Span *text) {
  const char *end = memchr(text->at, '\n', text->size);
  Span line = {text->at, end == NULL ? text->size : (size_t)(end - text->at)};
  *text = skip(*text, line.size + 1);
  line.size -= line.size > 0 && line.at[line.size - 1] == '\r';
  return line;
}

static int fields_read_head(lua_State *L) {
  Span rest = check_span(L, SOURCE);
  Fields fields = begin_gathering(L);
  for (take_line(&rest); rest.size > 0;) {
    Span line = take_line(&rest);
    Span name = {line.at, count_before(line, ":")};
    Span value = trim(skip(line, name.size + 1));
    if (name.size > 0 && name.size < line.size) add_header(&fields, name, value);
  }
  lua_settop(L, REPEATS);
  return 2;
}

int luaopen_microtask_io_fields(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"readTable", fields_read_table}, {"readHead", fields_read_head}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
