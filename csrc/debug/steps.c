#include "steps.h"

#include "../promise/job.h"
#include "../promise/promise.h"
#include "job_source.h"

/* The arguments of a step. */
enum { STEP_NAME = 1, STEP_SUBJECT, STEP_QUEUE };

/* Which of V8's six kinds of job this is. */
static const char *kind_of_job(const Node *node) {
  switch (node != NULL ? node->role : ROLE_CALLBACK) {
  case ROLE_CALLBACK: return "callable";
  case ROLE_NATIVE: return "native callback";
  case ROLE_ADOPT:
  case ROLE_ADOPT_FOR:
  case ROLE_THENABLE: return "resolve-thenable";
  case ROLE_RESUME:
  case ROLE_RESUME_FOR:
  case ROLE_WAKE: return "async resume";
  default: return node->input == OUTCOME_REJECTED ? "reject reaction" : "fulfil reaction";
  }
}

/* [-1, +6, m] */
static void push_job_details(lua_State *L, Runtime *rt) {
  const Ring *ring = &((Queue *)lua_touserdata(L, STEP_QUEUE))->ring;
  lua_pushstring(L, kind_of_job(node_at(L, STEP_SUBJECT)));
  push_source_of_job(L, rt, STEP_SUBJECT);
  job_push_realm(L, rt, STEP_SUBJECT);
  lua_rotate(L, STEP_QUEUE, -1);
  lua_pushinteger(L, ring->size);
  lua_pushinteger(L, ring->capacity);
}

/* Upvalue 2 is the listener. */
static int call_with_details(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  reserve_stack(L, 0);
  if (test_type(L, rt, STEP_QUEUE, TYPE_QUEUE))
    push_job_details(L, rt);
  else if (test_promise(L, rt, STEP_SUBJECT) || test_type(L, rt, STEP_SUBJECT, TYPE_GENERATOR))
    push_source_of_call(L, rt, STEP_SUBJECT);
  lua_pushvalue(L, lua_upvalueindex(2));
  lua_insert(L, 1);
  lua_call(L, lua_gettop(L) - 1, 0);
  return 0;
}

void steps_add_details(lua_State *L, Runtime *rt) {
  push_closure(L, rt, call_with_details, 1);
}

/* [-0, +1, -] Pushes the promise that a reaction works for, or else nil. */
static void push_subject(lua_State *L, Runtime *rt, Index job) {
  const Node *node = node_at(L, job);
  Role role = node != NULL ? node->role : ROLE_NONE;
  lua_pushvalue(L, job);
  if (role == ROLE_ITEM) replace_with_user_value(L, SLOT_TARGET);
  if (role >= ROLE_ADOPT_FOR && role <= ROLE_COMBINATOR) replace_with_user_value(L, SLOT_TARGET);
  if (test_type(L, rt, -1, TYPE_GENERATOR)) replace_with_user_value(L, SLOT_EXTRA);
  if (test_promise(L, rt, -1)) return;
  lua_pop(L, 1);
  lua_pushnil(L);
}

void observe_before(lua_State *L, Runtime *rt, Index queue, Index job) {
  observe_job(L, rt, "job", queue, job);
  push_subject(L, rt, job);
  if (lua_isnil(L, -1)) return;
  lua_pushvalue(L, -1);
  observe_event(L, rt, EVENT_BEFORE, 1);
}

void observe_after(lua_State *L, Runtime *rt, Index promise) {
  reserve_stack(L, 0);
  if (!lua_isnil(L, promise)) {
    lua_pushvalue(L, promise);
    observe_event(L, rt, EVENT_AFTER, 1);
  }
  if (observe_wants_steps(rt)) observe_step(L, rt, "jobEnd", 0);
}
