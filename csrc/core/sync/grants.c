#include "grants.h"

#include "../async/scope.h"
#include "../promise/values.h"

#define MIN_GRANT_LIMIT 32

/* [-1, +0, m] Only a new place needs memory. */
static void store_in_list(lua_State *L, const Runtime *rt, Root list, lua_Integer place) {
  push_root(L, rt, list);
  lua_insert(L, -2);
  lua_rawseti(L, -2, place);
  lua_pop(L, 1);
}

/* Spent permits are dropped whenever the list has doubled, so that a long drain can free them. */
void grants_reserve(lua_State *L, Runtime *rt) {
  const SyncState *state = sync_state(rt);
  if (state->grant_count >= state->grant_limit + MIN_GRANT_LIMIT) grants_forget_spent(L, rt);
  lua_pushboolean(L, false);
  store_in_list(L, rt, ROOT_GRANTS, state->grant_count + 1);
  lua_pushboolean(L, false);
  store_in_list(L, rt, ROOT_GRANT_RECEIPTS, state->grant_count + 1);
}

void grants_add(lua_State *L, Runtime *rt, Index receipt) {
  lua_rawgeti(L, receipt, GRANT_PERMIT);
  store_in_list(L, rt, ROOT_GRANTS, ++edit_sync_state(rt)->grant_count);
  lua_pushvalue(L, receipt);
  store_in_list(L, rt, ROOT_GRANT_RECEIPTS, sync_state(rt)->grant_count);
}

/* [-0, +0, -] Whether the table on top has a key. */
static bool has_key(lua_State *L, const void *key) {
  bool is_there = lua_rawgetp(L, -1, key) != LUA_TNIL;
  lua_pop(L, 1);
  return is_there;
}

/* [-0, +0, -] For the permit on top. */
static bool is_unspent(lua_State *L, const Runtime *rt) {
  return has_key(L, rt) && has_key(L, type_key(rt, TYPE_PERMIT));
}

bool grants_push(lua_State *L, const Runtime *rt, lua_Integer place) {
  push_root(L, rt, ROOT_GRANTS);
  lua_rawgeti(L, -1, place);
  lua_replace(L, -2);
  bool is_open = is_unspent(L, rt);
  push_root(L, rt, ROOT_GRANT_RECEIPTS);
  lua_rawgeti(L, -1, place);
  lua_replace(L, -2);
  return is_open;
}

void grants_forget_spent(lua_State *L, Runtime *rt) {
  SyncState *state = edit_sync_state(rt);
  Index permits = lua_gettop(L) + 1;
  Index receipts = permits + 1;
  lua_Integer kept = 0;
  push_root(L, rt, ROOT_GRANTS);
  push_root(L, rt, ROOT_GRANT_RECEIPTS);
  for (lua_Integer place = 1; place <= state->grant_count; place++, lua_settop(L, receipts)) {
    lua_rawgeti(L, permits, place);
    if (!is_unspent(L, rt)) continue;
    lua_rawgeti(L, receipts, place);
    lua_rawseti(L, receipts, ++kept);
    lua_rawseti(L, permits, kept);
  }
  for (lua_Integer place = kept + 1; place <= state->grant_count; place++) {
    lua_pushboolean(L, false);
    lua_rawseti(L, permits, place);
  }
  lua_pop(L, 2);
  state->grant_count = kept;
  state->grant_limit = 2 * kept;
}

bool grant_void_if_lost(lua_State *L, Runtime *rt, Index receipt, bool is_needed) {
  if (lua_rawgeti(L, receipt, VALUES_VOIDED) != LUA_TNIL) return true;
  lua_rawgeti(L, receipt, GRANT_CONTEXT);
  if (context_cancellation(L)) {
    lua_rawseti(L, receipt, VALUES_VOIDED);
    return true;
  }
  const char *cause = NULL;
  if (lua_rawgeti(L, receipt, GRANT_CALL) != LUA_TNIL &&
      node_at(L, -1)->outcome == OUTCOME_REJECTED)
    cause = "the call that asked for it has failed";
  else if (is_needed && lua_rawgeti(L, receipt, VALUES_UNWANTED) != LUA_TNIL &&
           lua_toboolean(L, -1))
    cause = "nothing waited for it any more, and others did";
  if (cause != NULL) values_void(L, rt, receipt, cause);
  return cause != NULL;
}

void grants_void_for_realm(lua_State *L, Runtime *rt, const Realm *realm) {
  Index top = lua_gettop(L);
  Index receipt = top + 2;
  for (lua_Integer place = 1; place <= sync_state(rt)->grant_count; place++, lua_settop(L, top)) {
    if (!grants_push(L, rt, place) || lua_isnil(L, receipt)) continue;
    lua_rawgeti(L, receipt, GRANT_CONTEXT);
    if (((const Context *)lua_touserdata(L, -1))->realm == realm)
      values_void(L, rt, receipt, "its realm was stopped");
  }
}
