#include "cancel.h"

#include "../base/errors.h"
#include "../base/repair_list.h"
#include "../failure/failure.h"
#include "../promise/job.h"
#include "../promise/rejections.h"
#include "../timer/task.h"
#include "scope_work.h"
#include "wait.h"
#include "waitlist.h"

/* A listener may cancel another scope, and so on. Past this depth, a job takes over. */
#define MAX_CALLBACK_DEPTH 40

/* [-0, +0, -] */
static bool mark_cancelled(lua_State *L, Index index, Index failure) {
  Scope *scope = lua_touserdata(L, index);
  if (!scope_is_open(scope)) return false;
  scope->is_cancelled = true;
  set_user_value(L, index, SCOPE_FAILURE, failure);
  if (lua_getiuservalue(L, index, SCOPE_PROMISE) != LUA_TNIL) node_at(L, -1)->was_cancelled = true;
  lua_pop(L, 1);
  return true;
}

/* [-0, +0, m] */
static void append_members(lua_State *L, Runtime *rt, Index index, Index found, int *count) {
  Scope *scope = lua_touserdata(L, index);
  if (UNLIKELY(scope->has_loose_members)) members_recall(L, rt, scope);
  scope_append_members(L, index, found, count);
}

/* [-0, +0, m] Lists the members at every depth. Given a failure, marks the scopes on the way. */
static int find_members(lua_State *L, Runtime *rt, Index scope, Index failure, Index found) {
  int count = 0;
  Index member = lua_gettop(L) + 1;
  append_members(L, rt, scope, found, &count);
  for (int i = 1; i <= count; i++) {
    lua_rawgeti(L, found, i);
    if (node_at(L, member)->kind == KIND_SCOPE_PROMISE) {
      replace_with_slot(L, PROMISE_SCOPE);
      bool is_new = failure == 0 || mark_cancelled(L, member, failure);
      if (is_new) append_members(L, rt, member, found, &count);
    }
    lua_pop(L, 1);
  }
  return count;
}

void cancel_push_members(lua_State *L, Runtime *rt, Index scope) {
  reserve_stack(L, 0);
  calls_enrol_running(L, rt);
  lua_newtable(L);
  members_sort(L, find_members(L, rt, scope, 0, lua_gettop(L)));
}

typedef void (*MemberAction)(lua_State *L, Runtime *rt, Index member);

/* [-0, +0, e] For the list on top. */
static void for_each_member(lua_State *L, Runtime *rt, MemberAction action) {
  Index list = lua_gettop(L);
  for (lua_Integer i = 1; lua_rawgeti(L, list, i) != LUA_TNIL; i++) {
    action(L, rt, list + 1);
    lua_settop(L, list);
  }
  lua_settop(L, list);
}

/* Upvalue 2 is the list of members. */
static int interrupt_deferred(lua_State *L) {
  reserve_stack(L, 0);
  lua_pushvalue(L, lua_upvalueindex(2));
  for_each_member(L, upvalue_runtime(L), member_interrupt);
  return 0;
}

/* [-0, +0, e] For the list on top. */
static void interrupt_members(lua_State *L, Runtime *rt) {
  if (failure_state(rt)->callback_depth < MAX_CALLBACK_DEPTH) {
    for_each_member(L, rt, member_interrupt);
    return;
  }
  push_root(L, rt, ROOT_DEFAULT_CONTEXT);
  lua_pushvalue(L, -2);
  push_closure(L, rt, interrupt_deferred, 1);
  job_enqueue_own(L, rt);
}

/* Whether an await goes on waiting depends on what else is cancelled, so all are marked first. */
void cancel_scope(lua_State *L, Runtime *rt, Index scope, Index failure) {
  if (!scope_is_open(lua_touserdata(L, scope))) return;
  reserve_stack(L, 0);
  lua_newtable(L);
  calls_enrol_running(L, rt);
  int note = repair_note(L, rt, scope);
  if (mark_cancelled(L, scope, failure)) {
    members_sort(L, find_members(L, rt, scope, failure, lua_gettop(L)));
    interrupt_members(L, rt);
  }
  repair_dismiss(rt, note);
  lua_pop(L, 1);
}

void cancel_again(lua_State *L, Runtime *rt, Index scope) {
  cancel_push_members(L, rt, scope);
  interrupt_members(L, rt);
  lua_pop(L, 1);
}

/* Calls a listener. If its realm has closed but its scope is not cancelled, only removes it. */
static void tell_listener(lua_State *L, Runtime *rt, Index member, Index failure) {
  node_push_context(L, rt, member);
  replace_with_user_value(L, CONTEXT_SCOPE);
  const Scope *owner = scope_find_owner(L);
  scope_take_listener(L, rt, member);
  if (owner != NULL && !owner->is_cancelled) return;
  lua_getiuservalue(L, failure, FAILURE_REASON);
  if (call_callback(L, rt, 1, 0, "a listener")) return;
  failure_move_to_node(L, rt, member);
  report_suppressed(L, rt);
}

/* [-0, +1, m] Rejects a request that its generator has not taken up yet. */
static void withdraw_request(lua_State *L, Runtime *rt, Index request, Index failure) {
  slot_get(L, request, REQUEST_GENERATOR);
  replace_with_slot(L, GENERATOR_BACKLOG);
  lua_pushvalue(L, failure);
  promise_settle(L, rt, request, OUTCOME_REJECTED);
  waitlist_note_departure(L, lua_gettop(L));
}

bool cancel_call_stop(lua_State *L, Runtime *rt, Index operation, Index failure) {
  lua_getiuservalue(L, failure, FAILURE_REASON);
  if (!call_callback(L, rt, 1, 1, "the function that stops an operation")) {
    failure_move_to_node(L, rt, operation);
    report_suppressed(L, rt);
    return false;
  }
  bool will_settle = lua_isboolean(L, -1) && lua_toboolean(L, -1);
  lua_pop(L, 1);
  return will_settle;
}

/* [-0, +0, m] */
static void leave_line(lua_State *L, Runtime *rt, Index operation, Index waitlist, Index failure) {
  slot_clear(L, operation, OPERATION_VALUE);
  lua_pushvalue(L, failure);
  promise_settle(L, rt, operation, OUTCOME_REJECTED);
  waitlist_note_departure(L, waitlist);
}

/* [-0, +0, e] Stops the work, and rejects the operation unless its stop function will settle it. */
static void stop_operation(lua_State *L, Runtime *rt, Index operation, Index failure) {
  Index stop = slot_push(L, operation, OPERATION_STOP);
  bool will_settle = false;
  int note = repair_note(L, rt, operation);
  slot_clear(L, operation, OPERATION_STOP);
  if (test_type(L, rt, stop, TYPE_TASK))
    task_cancel(L, rt, stop);
  else if (test_type(L, rt, stop, TYPE_WAITLIST))
    leave_line(L, rt, operation, stop, failure);
  else if (!lua_isnil(L, stop) && node_at(L, operation)->role != ROLE_OF_KIND)
    will_settle = cancel_call_stop(L, rt, operation, failure);
  lua_settop(L, stop - 1);
  repair_dismiss(rt, note);
  Node *node = node_at(L, operation);
  if (will_settle || node->is_resolved) return;
  node->is_resolved = true;
  lua_pushvalue(L, failure);
  promise_settle(L, rt, operation, OUTCOME_REJECTED);
}

/* [-0, +0, m] */
static void observe_cancel(lua_State *L, Runtime *rt, Index member, Index failure) {
  reserve_stack(L, 0);
  lua_pushvalue(L, member);
  lua_pushnil(L);
  lua_getiuservalue(L, failure, FAILURE_REASON);
  observe_step(L, rt, "cancel", 3);
}

void member_interrupt(lua_State *L, Runtime *rt, Index member) {
  Node *node = node_at(L, member);
  if (!node->is_enrolled || !member_push_cancellation(L, rt, member)) return;
  Index failure = lua_gettop(L);
  bool is_first = !node->was_cancelled;
  node->was_cancelled = true;
  if (node->kind == KIND_LISTENER) {
    tell_listener(L, rt, member, failure);
  } else if (node->kind == KIND_SCOPE_PROMISE) {
    cancel_scope(L, rt, slot_push(L, member, PROMISE_SCOPE), failure);
  } else if (node->kind == KIND_OPERATION && !node->is_resolved) {
    if (is_first) stop_operation(L, rt, member, failure);
  } else if (node->kind == KIND_REQUEST && !member_push_call(L, member)) {
    withdraw_request(L, rt, member, failure);
  } else {
    if (is_first && (rt->features & FEATURE_OBSERVED)) observe_cancel(L, rt, member, failure);
    wait_interrupt(L, rt, member, failure);
  }
  lua_settop(L, failure - 1);
}

static int interrupt_delayed(lua_State *L) {
  reserve_stack(L, 0);
  member_interrupt(L, runtime_find(L), 1);
  return 0;
}

void member_interrupt_later(lua_State *L, Runtime *rt, Index member) {
  wait_delay(L, rt, interrupt_delayed, member);
}

void member_follows_thenable(lua_State *L, Runtime *rt, Index member) {
  Node *node = node_at(L, member);
  reserve_stack(L, 0);
  if (!node->is_enrolled || !member_is_cancelled(L, rt, member)) return;
  node->was_cancelled = true;
  member_interrupt_later(L, rt, member);
}

void member_enrol_follower(lua_State *L, Runtime *rt, Index member) {
  const Node *node = node_at(L, member);
  if (node->is_enrolled) return;
  member_enrol(L, rt, member);
  if (node->role == ROLE_FOLLOW) member_follows_thenable(L, rt, member);
}

/* [-0, +0, m] */
static void drop_member(lua_State *L, Runtime *rt, Index member) {
  const Node *node = node_at(L, member);
  if (!node->is_enrolled || node->kind == KIND_LISTENER) return;
  if (!member_push_cancellation(L, rt, member)) return;
  wait_abandon(L, member);
  promise_settle(L, rt, member, OUTCOME_REJECTED);
}

void cancel_drop_members(lua_State *L, Runtime *rt) {
  for_each_member(L, rt, drop_member);
}

void cancel_scope_for(lua_State *L, Runtime *rt, Index scope) {
  if (lua_isnil(L, -1)) {
    lua_pop(L, 1);
    push_error(L, rt, "AbortError", "the operation was cancelled");
  }
  failure_wrap(L);
  cancel_scope(L, rt, scope, lua_gettop(L));
  lua_pop(L, 1);
}
