#include "relevance.h"

#include "../base/errors.h"
#include "../failure/failure.h"
#include "scope.h"

#define MAX_AGGREGATE_DEPTH 8

/* [-0, +0, m] `Promise.any` of cancelled items only repeats their reason. */
static bool only_repeats(lua_State *L, Runtime *rt, Index reason, Index failure, int depth) {
  if (failure_has_reason(L, failure, reason)) return true;
  if (depth == 0 || !is_runtime_error(L, rt, reason)) return false;
  reserve_stack(L, 0);
  Index errors = lua_gettop(L) + 1;
  lua_pushliteral(L, "errors");
  bool repeats = lua_rawget(L, reason) == LUA_TTABLE && lua_rawlen(L, errors) > 0;
  for (lua_Integer i = 1; repeats && lua_rawgeti(L, errors, i) != LUA_TNIL; i++) {
    repeats = only_repeats(L, rt, errors + 1, failure, depth - 1);
    lua_pop(L, 1);
  }
  lua_settop(L, errors - 1);
  return repeats;
}

/* [-1, +0, m] Compares the reason with that of a cancellation, whose failure is on top. */
static Relevance compare_with_cancellation(lua_State *L, Runtime *rt, Index reason,
                                           Relevance so_far) {
  bool is_same = only_repeats(L, rt, reason, lua_gettop(L), MAX_AGGREGATE_DEPTH);
  lua_pop(L, 1);
  return is_same || so_far == RELEVANCE_EXPECTED ? RELEVANCE_EXPECTED : RELEVANCE_SUPPRESSED;
}

/* [-1, +0, m] */
static Relevance compare_with_scopes(lua_State *L, Runtime *rt, Index reason, Relevance relevance) {
  for (const Scope *scope; relevance != RELEVANCE_EXPECTED && (scope = scope_find_owner(L)) != NULL;
       replace_with_user_value(L, SCOPE_PARENT)) {
    if (!scope->is_cancelled) break;
    lua_getiuservalue(L, -1, SCOPE_FAILURE);
    relevance = compare_with_cancellation(L, rt, reason, relevance);
  }
  lua_pop(L, 1);
  return relevance;
}

/* [-0, +0, -] Such a stop has had no report, so a caller that does not handle it must get one. */
static bool is_callers_stop(lua_State *L, Index promise) {
  bool is_found = false;
  slot_get(L, promise, PROMISE_RESULT);
  for (; !is_found && !lua_isnil(L, -1); replace_with_user_value(L, FAILURE_CAUSE))
    is_found = ((const Failure *)lua_touserdata(L, -1))->is_callers_stop;
  lua_pop(L, 1);
  return is_found;
}

Relevance relevance_of_rejection(lua_State *L, Runtime *rt, Index promise) {
  const Node *node = node_at(L, promise);
  Relevance relevance = RELEVANCE_UNHANDLED;
  Index reason = slot_push(L, promise, PROMISE_RESULT);
  replace_with_user_value(L, FAILURE_REASON);
  if (push_from_root_table(L, rt, ROOT_STOPS, reason) != LUA_TNIL && !is_callers_stop(L, promise))
    relevance = RELEVANCE_EXPECTED;
  if (node->is_given_up && push_from_root_table(L, rt, ROOT_GIVEN_UP, promise) != LUA_TNIL)
    relevance = compare_with_cancellation(L, rt, reason, relevance);
  if (node->context_slot != CONTEXT_IS_DEFAULT) {
    const Context *context = node_push_context(L, rt, promise);
    lua_getiuservalue(L, -1, CONTEXT_SCOPE);
    relevance = compare_with_scopes(L, rt, reason, relevance);
    if (context->realm->is_closed) {
      replace_with_user_value(L, CONTEXT_REALM);
      replace_with_user_value(L, REALM_SCOPE);
      replace_with_user_value(L, SCOPE_FAILURE);
      relevance = compare_with_cancellation(L, rt, reason, relevance);
    }
  }
  lua_settop(L, reason - 1);
  return relevance;
}
