#include "cancel.h"

#include "../failure/failure.h"
#include "../promise/promise.h"
#include "generator.h"
#include "member.h"
#include "operation.h"
#include "scope.h"
#include "wait.h"

/* [-0, +0, -] */
static bool mark_cancelled(lua_State *L, Index index, Index failure) {
  Scope *scope = lua_touserdata(L, index);
  if (scope_may_be_cancelled(scope)) return false;
  scope->is_cancelled = true;
  set_user_value(L, index, SCOPE_FAILURE, failure);
  if (lua_getiuservalue(L, index, SCOPE_PROMISE) != LUA_TNIL) {
    ((Member *)lua_touserdata(L, -1))->was_cancelled = true;
  }
  lua_pop(L, 1);
  return true;
}

/* [-0, +0, m] Appends a scope's members to the list of `count` that has been found so far. */
static void collect_members(lua_State *L, Index scope, Index found, lua_Integer *count) {
  Index table = push_user_value(L, scope, SCOPE_MEMBERS);
  int used = ((Scope *)lua_touserdata(L, scope))->members.used;
  for (int place = 1; place <= used; place++) {
    if (lua_rawgeti(L, table, place) == LUA_TUSERDATA)
      lua_rawseti(L, found, ++*count);
    else
      lua_pop(L, 1);
  }
  lua_pop(L, 1);
}

/* [-0, +0, m] Lists the members at every depth. Given a failure, marks the scopes on the way. */
static lua_Integer spread(lua_State *L, Index scope, Index failure, Index found) {
  lua_Integer count = 0;
  Index member = lua_gettop(L) + 1;
  collect_members(L, scope, found, &count);
  for (lua_Integer i = 1; i <= count; i++) {
    lua_rawgeti(L, found, i);
    if (node_at(L, member)->origin == ORIGIN_SCOPE) {
      replace_with_user_value(L, SLOT_HANDLER);
      bool is_new = failure == 0 || mark_cancelled(L, member, failure);
      if (is_new) collect_members(L, member, found, &count);
    }
    lua_pop(L, 1);
  }
  return count;
}

void cancel_push_members(lua_State *L, Index scope) {
  reserve_stack(L, 0);
  lua_newtable(L);
  sort_members(L, (int)spread(L, scope, 0, lua_gettop(L)));
}

/* Whether an await is patient depends on what else is cancelled, so all are marked first. */
void cancel_scope(lua_State *L, Runtime *rt, Index scope, Index failure) {
  reserve_stack(L, 0);
  lua_newtable(L);
  Index found = lua_gettop(L);
  if (mark_cancelled(L, scope, failure)) {
    sort_members(L, (int)spread(L, scope, failure, found));
    for (lua_Integer i = 1; lua_rawgeti(L, found, i) != LUA_TNIL; i++) {
      member_interrupt(L, rt, found + 1);
      lua_settop(L, found);
    }
  }
  lua_settop(L, found - 1);
}

static int remove_cancel_listener(lua_State *L) {
  reserve_stack(L, 0);
  lua_pushvalue(L, lua_upvalueindex(2));
  if (node_at(L, -1)->flags & IS_ENROLLED) member_leave(L, upvalue_runtime(L), lua_gettop(L));
  return 0;
}

void cancel_listen(lua_State *L, Runtime *rt, Index scope, Index listener) {
  reserve_stack(L, 0);
  Member *member = lua_newuserdatauv(L, sizeof *member, SLOT_EXTRA);
  *member =
      (Member){.node = {.origin = ORIGIN_LISTENER, .flags = HAS_CONTEXT}, .serial = ++rt->serial};
  Index index = lua_gettop(L);
  set_user_value(L, index, SLOT_HANDLER, listener);
  context_push(L, rt);
  lua_pushvalue(L, scope);
  context_derive(L, rt, CONTEXT_SCOPE);
  lua_setiuservalue(L, index, SLOT_CONTEXT);
  lua_pushvalue(L, index);
  push_closure(L, rt, remove_cancel_listener, 1);
  if (!member_is_cancelled(L, index)) member_enrol(L, rt, index);
  lua_remove(L, index);
}

static void tell_listener(lua_State *L, Runtime *rt, Index member, Index failure) {
  lua_getiuservalue(L, member, SLOT_HANDLER);
  lua_getiuservalue(L, failure, FAILURE_REASON);
  member_leave(L, rt, member);
  if (!call_callback(L, rt, 1, 0, "a listener")) report_suppressed(L, rt);
}

static void reject_member(lua_State *L, Runtime *rt, Index member, Index failure) {
  lua_pushvalue(L, failure);
  promise_settle(L, rt, member, OUTCOME_REJECTED);
}

void member_interrupt(lua_State *L, Runtime *rt, Index index) {
  Member *member = lua_touserdata(L, index);
  if (!(member->node.flags & IS_ENROLLED) || !member_push_cancellation(L, index)) return;
  Index failure = lua_gettop(L);
  Origin origin = member->node.origin;
  bool is_first = !member->was_cancelled;
  member->was_cancelled = true;
  if (origin == ORIGIN_LISTENER) {
    tell_listener(L, rt, index, failure);
  } else if (origin == ORIGIN_SCOPE) {
    cancel_scope(L, rt, push_user_value(L, index, SLOT_HANDLER), failure);
  } else if (origin == ORIGIN_OPERATION && !(member->node.flags & IS_RESOLVED)) {
    if (is_first) operation_stop(L, rt, index, failure);
  } else if (origin == ORIGIN_REQUEST && !request_is_current(L, index)) {
    reject_member(L, rt, index, failure);
  } else {
    if (is_first && (rt->features & FEATURE_OBSERVED)) observe_subject(L, rt, "cancel", index);
    wait_interrupt(L, rt, index, failure);
  }
  lua_settop(L, failure - 1);
}

void member_drop(lua_State *L, Runtime *rt, Index member) {
  const Node *node = node_at(L, member);
  if (!(node->flags & IS_ENROLLED) || node->origin == ORIGIN_LISTENER) return;
  if (!member_push_cancellation(L, member)) return;
  wait_withdraw(L, member);
  if (node->origin == ORIGIN_CALL || node->origin == ORIGIN_SHIELD) call_abandon(L, member);
  if (node->origin == ORIGIN_REQUEST && request_is_current(L, member)) request_abandon(L, member);
  promise_settle(L, rt, member, OUTCOME_REJECTED);
}
