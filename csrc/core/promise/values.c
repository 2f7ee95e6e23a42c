#include "values.h"

#include "../base/errors.h"
#include "../failure/failure.h"

/* A table with no hash part is much quicker to make, so a sequence does without its count. */
void pack_values(lua_State *L, int n) {
  reserve_stack(L, 0);
  lua_createtable(L, n, 0);
  Index values = lua_gettop(L) - n;
  lua_insert(L, values);
  bool is_sequence = true;
  for (int i = n; i >= 1; i--) {
    is_sequence = is_sequence && !lua_isnil(L, -1);
    lua_rawseti(L, values, i);
  }
  if (is_sequence) return;
  lua_pushinteger(L, n);
  lua_rawseti(L, values, 0);
}

void values_new(lua_State *L, int n, int room) {
  lua_createtable(L, room, 2);
  lua_pushinteger(L, n);
  lua_rawseti(L, -2, 0);
}

void values_add_part(lua_State *L, Index parts, Index receipt) {
  Index inner = lua_gettop(L) + 1;
  lua_Integer count = (lua_Integer)lua_rawlen(L, parts);
  if (lua_rawgeti(L, receipt, VALUES_VOIDED) == LUA_TTABLE) {
    for (lua_Integer i = 1; lua_rawgeti(L, inner, i) != LUA_TNIL; i++)
      lua_rawseti(L, parts, count + i);
  } else {
    lua_pushvalue(L, receipt);
    lua_rawseti(L, parts, count + 1);
  }
  lua_settop(L, inner - 1);
}

void values_new_with_parts(lua_State *L, Index value, Index parts) {
  values_new(L, 1, 1);
  lua_pushvalue(L, value);
  lua_rawseti(L, -2, 1);
  lua_pushvalue(L, parts);
  lua_rawseti(L, -2, VALUES_ORIGIN);
  lua_pushvalue(L, parts);
  lua_rawseti(L, -2, VALUES_VOIDED);
}

/* [-0, +(0|1), -] Pushes a part of a receipt, if it has that many. */
static bool push_part(lua_State *L, Index values, lua_Integer place) {
  if (lua_rawgeti(L, values, VALUES_VOIDED) == LUA_TTABLE) {
    lua_rawgeti(L, -1, place);
    lua_replace(L, -2);
    if (!lua_isnil(L, -1)) return true;
  }
  lua_pop(L, 1);
  return false;
}

/* Each part has been marked before, so marking it again needs no memory. */
bool values_find_voided_part(lua_State *L) {
  Index parts = lua_gettop(L);
  bool is_voided = false;
  for (lua_Integer i = 1; !is_voided && lua_rawgeti(L, parts, i) != LUA_TNIL; i++) {
    is_voided = check_voided(L, OUTCOME_VALUES) == OUTCOME_REJECTED;
    if (!is_voided) lua_pop(L, 1);
  }
  for (lua_Integer i = (lua_Integer)lua_rawlen(L, parts); is_voided && i > 0; i--, lua_pop(L, 1)) {
    lua_rawgeti(L, parts, i);
    values_mark_unwanted(L, lua_gettop(L), true);
  }
  lua_replace(L, parts);
  return is_voided;
}

void values_void(lua_State *L, Runtime *rt, Index values, const char *cause) {
  for (lua_Integer i = 1; push_part(L, values, i); i++, lua_pop(L, 1)) {
    if (values_hold_permit(L, lua_gettop(L))) values_void(L, rt, lua_gettop(L), cause);
  }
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
  for (lua_Integer i = 1; push_part(L, values, i); i++, lua_pop(L, 1))
    values_mark_unwanted(L, lua_gettop(L), is_unwanted);
}

/*
 * [-0, +0, -] If a table of values is a receipt, spends it. Until then a permit has a key of its
 * own, which outlives the receipt: see `sync/semaphore.c`.
 */
static void values_spend(lua_State *L, Index values) {
  if (!values_take_origin(L, values)) return;
  Runtime *rt = runtime_find(L);
  receipt_begin_grace(rt);
  if (lua_istable(L, -1)) {
    lua_pushnil(L);
    lua_rawsetp(L, -2, rt);
  }
  lua_pop(L, 1);
  for (lua_Integer i = 1; push_part(L, values, i); i++, lua_pop(L, 1))
    values_spend(L, lua_gettop(L));
}

int unpack_values(lua_State *L) {
  Index values = lua_gettop(L);
  bool has_count = lua_rawgeti(L, values, 0) != LUA_TNIL;
  int n = has_count ? (int)lua_tointeger(L, -1) : (int)lua_rawlen(L, values);
  reserve_stack(L, n);
  lua_settop(L, values);
  if (has_count) values_spend(L, values);
  for (int i = 1; i <= n; i++) lua_rawgeti(L, values, i);
  lua_remove(L, values);
  return n;
}
