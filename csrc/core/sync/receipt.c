#include "receipt.h"

#include "../async/wait.h"
#include "channel.h"
#include "semaphore.h"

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

void receipt_void_permit(lua_State *L, Runtime *rt, Index job) {
  Index top = lua_gettop(L);
  reserve_stack(L, 0);
  if (push_values_of(L, rt, job) && values_hold_permit(L, lua_gettop(L)))
    values_void(L, rt, lua_gettop(L), "its job was dropped");
  lua_settop(L, top);
}

void receipt_give_back(lua_State *L, Runtime *rt, Index job) {
  Index top = lua_gettop(L);
  reserve_stack(L, 0);
  if (push_values_of(L, rt, job) && lua_rawgeti(L, -1, VALUES_ORIGIN) != LUA_TNIL) {
    Index origin = lua_gettop(L);
    Index values = origin - 1;
    values_void(L, rt, values, "its realm was stopped");
    values_take_origin(L, values);
    lua_rawgeti(L, values, 1);
    if (lua_istable(L, origin))
      permit_close(L, rt, origin);
    else
      channel_put_back(L, rt, origin, lua_gettop(L));
  }
  lua_settop(L, top);
}

void receipt_check_input(lua_State *L, Index job) {
  if (slot_get(L, job, JOB_INPUT) == LUA_TTABLE)
    node_at(L, job)->input = check_voided(L, OUTCOME_VALUES);
  slot_set(L, job, JOB_INPUT);
}
