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

int unpack_values(lua_State *L) {
  Index values = lua_gettop(L);
  lua_rawgeti(L, values, 0);
  int n = (int)lua_tointeger(L, -1);
  lua_pop(L, 1);
  reserve_stack(L, n);
  for (int i = 1; i <= n; i++) lua_rawgeti(L, values, i);
  lua_remove(L, values);
  return n;
}
