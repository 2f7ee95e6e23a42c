#include "receipt.h"

#include "../async/wait.h"
#include "../base/errors.h"
#include "../failure/failure.h"
#include "channel.h"
#include "semaphore.h"

/* [-0, +0, m] Whether the lone value on top would be followed, and not delivered. */
static bool is_thenable(lua_State *L, Runtime *rt) {
  if (!may_be_thenable(lua_type(L, -1))) return false;
  if (test_promise(L, rt, -1) != NULL) return true;
  if (!push_then_method(L, rt, lua_gettop(L))) return false;
  lua_pop(L, 1);
  return true;
}

void receipt_fulfil(lua_State *L, Runtime *rt, Index operation, int n, Index origin) {
  Node *node = node_at(L, operation);
  node->is_resolved = true;
  if (!node->needs_routing || lua_isnil(L, -n) || (n == 1 && is_thenable(L, rt))) {
    promise_resolve_node(L, rt, operation, node, n);
    if (UNLIKELY(node->outcome == OUTCOME_PENDING)) wait_enrol_follower(L, rt, operation);
    return;
  }
  pack_values(L, n);
  lua_pushvalue(L, origin);
  lua_rawseti(L, -2, VALUES_ORIGIN);
  promise_settle(L, rt, operation, OUTCOME_VALUES);
  rt->watchdog.grace = RECEIPT_GRACE;
}

/* [-0, +?, m] Pushes the table of values that the job would have been given, if it is one. */
static bool push_values_of(lua_State *L, Runtime *rt, Index job) {
  const Node *node = node_at(L, job);
  if (node->role != ROLE_RESUME)
    return node->input == OUTCOME_VALUES && slot_get(L, job, JOB_INPUT) == LUA_TTABLE;
  lua_State *thread = call_thread(L, job);
  if (!is_awaiting(thread)) return false;
  push_awaited(L, thread);
  const Node *awaited = test_promise(L, rt, -1);
  return awaited != NULL && awaited->outcome == OUTCOME_VALUES && slot_get(L, -1, PROMISE_RESULT);
}

void receipt_give_back(lua_State *L, Runtime *rt, Index job) {
  Index top = lua_gettop(L);
  reserve_stack(L, 0);
  if (push_values_of(L, rt, job) && values_take_origin(L, lua_gettop(L))) {
    Index origin = lua_gettop(L);
    push_error(L, rt, "AbortError",
               "what this promise received has gone back, since its realm was stopped");
    failure_wrap(L);
    lua_rawseti(L, origin - 1, VALUES_VOIDED);
    lua_rawgeti(L, origin - 1, 1);
    if (lua_istable(L, origin))
      permit_close(L, rt, origin);
    else
      channel_put_back(L, rt, origin, origin + 1);
  }
  lua_settop(L, top);
}

void receipt_check_input(lua_State *L, Index job) {
  if (slot_get(L, job, JOB_INPUT) == LUA_TTABLE)
    node_at(L, job)->input = check_voided(L, OUTCOME_VALUES);
  slot_set(L, job, JOB_INPUT);
}
