#include "values.h"

void pack_values(lua_State *L, int n) {
  reserve_stack(L, 0);
  lua_createtable(L, n, 1);
  Index values = lua_gettop(L) - n;
  lua_insert(L, values);
  for (int i = n; i >= 1; i--) lua_rawseti(L, values, i);
  lua_pushinteger(L, n);
  lua_rawseti(L, values, 0);
}

bool values_take_origin(lua_State *L, Index values) {
  if (lua_rawgeti(L, values, VALUES_ORIGIN) == LUA_TNIL) {
    lua_pop(L, 1);
    return false;
  }
  lua_pushnil(L);
  lua_rawseti(L, values, VALUES_ORIGIN);
  return true;
}

int unpack_values(lua_State *L) {
  Index values = lua_gettop(L);
  lua_rawgeti(L, values, 0);
  int n = (int)lua_tointeger(L, -1);
  reserve_stack(L, n);
  if (values_take_origin(L, values)) runtime_find(L)->watchdog.grace = RECEIPT_GRACE;
  lua_settop(L, values);
  for (int i = 1; i <= n; i++) lua_rawgeti(L, values, i);
  lua_remove(L, values);
  return n;
}
