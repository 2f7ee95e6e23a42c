#include "steps.h"

#include "../async/activation.h"
#include "../promise/combinators.h"
#include "../promise/job.h"
#include "job_source.h"

/* The arguments of a step. */
enum { STEP_NAME = 1, STEP_SUBJECT, STEP_QUEUE };

/* Which of V8's six kinds of job this is. */
static const char *kind_of_job(const Node *node) {
  if (node == NULL || node->kind == KIND_CALLBACK) return "callable";
  if (node->kind == KIND_NATIVE) return "native callback";
  if (node->kind == KIND_THENABLE || node->role == ROLE_ADOPT) return "resolve-thenable";
  if (node->kind == KIND_WAKER || resumes_call(node)) return "async resume";
  return node->input == OUTCOME_REJECTED ? "reject reaction" : "fulfil reaction";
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
  mark_chunk_names(rt, true);
  if (test_type(L, rt, STEP_QUEUE, TYPE_QUEUE))
    push_job_details(L, rt);
  else if (test_promise(L, rt, STEP_SUBJECT) || test_type(L, rt, STEP_SUBJECT, TYPE_GENERATOR))
    push_source_of_call(L, rt, STEP_SUBJECT);
  mark_chunk_names(rt, false);
  lua_pushvalue(L, lua_upvalueindex(2));
  lua_insert(L, 1);
  lua_call(L, lua_gettop(L) - 1, 0);
  return 0;
}

void steps_add_details(lua_State *L, Runtime *rt) {
  push_closure(L, rt, call_with_details, 1);
}

void replace_with_promise_of_job(lua_State *L) {
  if (node_at(L, -1) != NULL && node_at(L, -1)->kind == KIND_ITEM)
    replace_with_slot(L, ITEM_COMBINATOR);
  const Node *node = node_at(L, -1);
  if (node != NULL && is_one_of(node, PROMISE_KINDS)) return;
  switch (node != NULL ? node->kind : KIND_CALLBACK) {
  case KIND_GENERATOR: replace_with_slot(L, GENERATOR_REQUEST); break;
  case KIND_THENABLE: replace_with_slot(L, THENABLE_PROMISE); break;
  case KIND_PROXY: replace_with_slot(L, PROXY_PROMISE); break;
  case KIND_COMBINATOR:
    combinator_push_promise(L, lua_gettop(L));
    lua_replace(L, -2);
    break;
  default: lua_pop(L, 1); lua_pushnil(L);
  }
}

void observe_before(lua_State *L, Runtime *rt, Index queue, Index job) {
  observe_job(L, rt, "job", queue, job);
  lua_pushvalue(L, job);
  replace_with_promise_of_job(L);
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
