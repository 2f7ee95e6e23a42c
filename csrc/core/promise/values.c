#include "values.h"

#include "../base/errors.h"
#include "../failure/failure.h"

void pack_values(lua_State *L, int n) {
  reserve_stack(L, 0);
  lua_createtable(L, n, 1);
  Index values = lua_gettop(L) - n;
  lua_insert(L, values);
  for (int i = n; i >= 1; i--) lua_rawseti(L, values, i);
  lua_pushinteger(L, n);
  lua_rawseti(L, values, 0);
}

void values_new(lua_State *L, int n, int room) {
  lua_createtable(L, room, 2);
  lua_pushinteger(L, n);
  lua_rawseti(L, -2, 0);
}

void values_void(lua_State *L, Runtime *rt, Index values, const char *cause) {
  push_error(L, rt, "AbortError", "what this promise received has gone back, since %s", cause);
  failure_wrap(L);
  lua_rawseti(L, values, VALUES_VOIDED);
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

bool values_hold_permit(lua_State *L, Index values) {
  bool is_permit = lua_rawgeti(L, values, VALUES_ORIGIN) == LUA_TTABLE;
  lua_pop(L, 1);
  return is_permit;
}

void values_mark_unwanted(lua_State *L, Index values, bool is_unwanted) {
  if (!values_hold_permit(L, values)) return;
  lua_pushboolean(L, is_unwanted);
  lua_rawseti(L, values, VALUES_UNWANTED);
}

/* A permit has a key of its own until then, which outlives the receipt: see `sync/grants.h`. */
void values_spend(lua_State *L, Index values) {
  if (!values_take_origin(L, values)) return;
  Runtime *rt = runtime_find(L);
  rt->watchdog.grace = RECEIPT_GRACE;
  if (lua_istable(L, -1)) {
    lua_pushnil(L);
    lua_rawsetp(L, -2, rt);
  }
  lua_pop(L, 1);
}

int unpack_values(lua_State *L) {
  Index values = lua_gettop(L);
  lua_rawgeti(L, values, 0);
  int n = (int)lua_tointeger(L, -1);
  reserve_stack(L, n);
  lua_settop(L, values);
  values_spend(L, values);
  for (int i = 1; i <= n; i++) lua_rawgeti(L, values, i);
  lua_remove(L, values);
  return n;
}
