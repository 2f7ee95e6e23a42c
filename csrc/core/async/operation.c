#include "operation.h"

#include "../context/belongings.h"
#include "../promise/reaction_list.h"
#include "../promise/resolvers.h"
#include "../timer/task_start.h"
#include "cancel.h"
#include "scope_work.h"
#include "waitlist.h"

Node *operation_begin(lua_State *L, Runtime *rt) {
  Node *node = member_new(L, rt, KIND_OPERATION);
  if (!context_may_be_cancelled(current_context(rt))) return node;
  Index operation = lua_gettop(L);
  reserve_stack(L, 0);
  if (!member_is_cancelled(L, rt, operation)) return node;
  member_enrol(L, rt, operation);
  member_interrupt_later(L, rt, operation);
  return NULL;
}

void operation_set_aside(lua_State *L, Runtime *rt, Index operation, Index source) {
  Node *node = node_at(L, operation);
  node->is_resolved = false;
  node->role = ROLE_ASIDE;
  if (reactions_are_none(L, operation)) reactions_mark_loose(node);
  if (node->is_enrolled) member_leave(L, rt, operation);
  slot_store(L, operation, OPERATION_STOP, source);
}

/* A realm's closer. An operation that has left a line stays in it, and would keep the realm. */
static int clear_line(lua_State *L) {
  if (((const Waitlist *)lua_touserdata(L, 1))->departures > 0) waitlist_rebuild(L, 1);
  return 0;
}

void operation_wait_in_line(lua_State *L, Runtime *rt, Index operation, Index waitlist) {
  if (UNLIKELY(current_context(rt)->is_in_realm) && !current_context(rt)->realm->is_closed) {
    lua_pushcfunction(L, clear_line);
    realm_own(L, rt, waitlist, lua_gettop(L), 0);
    lua_pop(L, 1);
  }
  member_enrol(L, rt, operation);
  Node *node = node_at(L, operation);
  node->role = ROLE_IN_LINE;
  if (node->is_enrolled) slot_store(L, operation, OPERATION_STOP, waitlist);
  waitlist_add(L, waitlist, operation);
}

/* [-1, +0, e] Keeps the stop function, or calls it if `start` has had its own scope cancelled. */
static void keep_stop(lua_State *L, Runtime *rt, Index operation) {
  const Node *node = node_at(L, operation);
  if (!is_callable(L, lua_gettop(L))) return;
  if (node->was_cancelled && member_push_cancellation(L, rt, operation)) {
    lua_insert(L, -2);
    cancel_call_stop(L, rt, operation, lua_gettop(L) - 1);
  } else if (node->is_enrolled && !node->is_resolved) {
    slot_set(L, operation, OPERATION_STOP);
  }
}

void operation_start(lua_State *L, Runtime *rt, Index start) {
  reserve_stack(L, 0);
  if (operation_begin(L, rt) == NULL) return;
  Index operation = lua_gettop(L);
  member_enrol(L, rt, operation);
  lua_pushvalue(L, start);
  promise_push_resolvers(L, rt, operation);
  if (call_callback(L, rt, 2, 1, "the start of an operation"))
    keep_stop(L, rt, operation);
  else
    reject_unless_resolved(L, rt, operation, operation);
  lua_settop(L, operation);
}

void operation_start_task(lua_State *L, Runtime *rt, TaskKind kind, double delay) {
  if (operation_begin(L, rt) == NULL) return;
  Index promise = lua_gettop(L);
  member_enrol(L, rt, promise);
  task_start_fulfilling(L, rt, kind, delay, promise);
  if (node_at(L, promise)->is_enrolled)
    slot_set(L, promise, OPERATION_STOP);
  else
    lua_pop(L, 1);
}
