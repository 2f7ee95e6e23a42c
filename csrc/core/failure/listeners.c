#include "listeners.h"

/* The entries and the list itself are tables, linked into a circle. */
enum {
  ENTRY_PREVIOUS = 1,
  ENTRY_NEXT,
  ENTRY_FUNCTION,
  LIST_ARRAY = ENTRY_FUNCTION /* the last result of `listeners_to_array`, until the list changes */
};

/* [-0, +0, -] */
static void link_entries(lua_State *L, Index earlier, Index later) {
  lua_pushvalue(L, later);
  lua_rawseti(L, earlier, ENTRY_NEXT);
  lua_pushvalue(L, earlier);
  lua_rawseti(L, later, ENTRY_PREVIOUS);
}

/* [-0, +0, -] */
static void clear_field(lua_State *L, int table, int field) {
  lua_pushnil(L);
  lua_rawseti(L, table, field);
}

void listeners_new(lua_State *L) {
  lua_createtable(L, LIST_ARRAY, 0);
  link_entries(L, lua_gettop(L), lua_gettop(L));
}

void listeners_add(lua_State *L, Index list, Index listener) {
  lua_createtable(L, ENTRY_FUNCTION, 0);
  Index entry = lua_gettop(L);
  lua_pushvalue(L, listener);
  lua_rawseti(L, entry, ENTRY_FUNCTION);
  lua_rawgeti(L, list, ENTRY_PREVIOUS);
  link_entries(L, entry + 1, entry);
  link_entries(L, entry, list);
  clear_field(L, list, LIST_ARRAY);
  lua_pop(L, 1);
}

void listeners_remove(lua_State *L, int list, int entry) {
  Index previous = lua_gettop(L) + 1;
  lua_rawgeti(L, entry, ENTRY_PREVIOUS);
  if (lua_rawgeti(L, entry, ENTRY_NEXT) != LUA_TNIL) link_entries(L, previous, previous + 1);
  for (int field = ENTRY_PREVIOUS; field <= ENTRY_FUNCTION; field++) clear_field(L, entry, field);
  clear_field(L, list, LIST_ARRAY);
  lua_pop(L, 2);
}

bool listeners_are_none(lua_State *L, Index list) {
  lua_rawgeti(L, list, ENTRY_NEXT);
  bool is_empty = lua_rawequal(L, -1, list);
  lua_pop(L, 1);
  return is_empty;
}

void listeners_to_array(lua_State *L) {
  Index list = lua_gettop(L);
  Index array = list + 1;
  Index entry = list + 2;
  if (lua_rawgeti(L, list, LIST_ARRAY) == LUA_TNIL) {
    lua_pop(L, 1);
    lua_newtable(L);
    lua_rawgeti(L, list, ENTRY_NEXT);
    for (lua_Integer i = 1; !lua_rawequal(L, entry, list); i++) {
      lua_rawgeti(L, entry, ENTRY_FUNCTION);
      lua_rawseti(L, array, i);
      lua_rawgeti(L, entry, ENTRY_NEXT);
      lua_replace(L, entry);
    }
    lua_copy(L, array, entry);
    lua_rawseti(L, list, LIST_ARRAY);
  }
  lua_replace(L, list);
}
