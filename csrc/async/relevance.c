#include "relevance.h"

#include "../context/context.h"
#include "../failure/failure.h"
#include "../realm/realm.h"
#include "scope.h"

#define MAX_AGGREGATE_DEPTH 8

/* [-0, +0, m] `Promise.any` of cancelled items only repeats their reason. */
static bool only_repeats(lua_State *L, Runtime *rt, Index reason, Index failure, int depth) {
  if (failure_has_reason(L, failure, reason)) return true;
  if (depth == 0 || !lua_istable(L, reason) || !lua_getmetatable(L, reason)) return false;
  reserve_stack(L, 0);
  Index errors = lua_gettop(L) + 1;
  lua_pushliteral(L, "errors");
  bool repeats = lua_topointer(L, -2) == rt->metatable_addresses[TYPE_ERROR] &&
                 lua_rawget(L, reason) == LUA_TTABLE && lua_rawlen(L, errors) > 0;
  for (lua_Integer i = 1; repeats && lua_rawgeti(L, errors, i) != LUA_TNIL; i++) {
    repeats = only_repeats(L, rt, errors + 1, failure, depth - 1);
    lua_pop(L, 1);
  }
  lua_settop(L, errors - 2);
  return repeats;
}

/* [-1, +0, m] Weighs a cancellation that the promise was part of. */
static Verdict weigh(lua_State *L, Runtime *rt, Index reason, Verdict so_far) {
  bool is_same = only_repeats(L, rt, reason, lua_gettop(L), MAX_AGGREGATE_DEPTH);
  lua_pop(L, 1);
  return is_same || so_far == VERDICT_EXPECTED ? VERDICT_EXPECTED : VERDICT_SUPPRESSED;
}

/* [-1, +0, m] */
static Verdict weigh_scopes(lua_State *L, Runtime *rt, Index reason, Verdict verdict) {
  for (const Scope *scope; verdict != VERDICT_EXPECTED && (scope = scope_find_owner(L)) != NULL;
       descend(L, SCOPE_PARENT)) {
    if (!scope->is_cancelled) break;
    lua_getiuservalue(L, -1, SCOPE_FAILURE);
    verdict = weigh(L, rt, reason, verdict);
  }
  lua_pop(L, 1);
  return verdict;
}

Verdict judge_rejection(lua_State *L, Runtime *rt, Index promise) {
  const Node *node = node_at(L, promise);
  Verdict verdict = VERDICT_UNHANDLED;
  Index reason = push_slot(L, promise, SLOT_RESULT);
  descend(L, FAILURE_REASON);
  push_root(L, rt, ROOT_STOPS);
  lua_pushvalue(L, reason);
  if (lua_rawget(L, -2) != LUA_TNIL) verdict = VERDICT_EXPECTED;
  if (node->flags & IS_GIVEN_UP) {
    push_root(L, rt, ROOT_GIVEN_UP);
    lua_pushvalue(L, promise);
    if (lua_rawget(L, -2) != LUA_TNIL) verdict = weigh(L, rt, reason, verdict);
  }
  if (node->flags & HAS_CONTEXT) {
    const Context *context = context_push_of(L, promise);
    lua_getiuservalue(L, -1, CONTEXT_SCOPE);
    verdict = weigh_scopes(L, rt, reason, verdict);
    if (context->realm->is_closed) {
      descend(L, CONTEXT_REALM);
      descend(L, REALM_FAILURE);
      verdict = weigh(L, rt, reason, verdict);
    }
  }
  lua_settop(L, reason - 1);
  return verdict;
}
