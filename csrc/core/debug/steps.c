#include "steps.h"

#include "../async/activation.h"
#include "../async/scope.h"
#include "../promise/combinators.h"
#include "../promise/job.h"
#include "../promise/reaction_list.h"
#include "../sync/group.h"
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

/* Whether the job will call a handler, and not just pass an outcome on. */
static bool calls_handler(const Node *node) {
  if (node == NULL || node->kind == KIND_CALLBACK || node->kind == KIND_THENABLE) return true;
  if (node->role == ROLE_ON_FULFILLED) return node->input != OUTCOME_REJECTED;
  if (node->role == ROLE_ON_REJECTED) return node->input == OUTCOME_REJECTED;
  return node->role == ROLE_ON_BOTH || node->role == ROLE_FINALLY;
}

/* [-0, +3, m] What the job does, for which call or promise, and the promise that it adopts. */
static void push_job_purpose(lua_State *L) {
  const Node *node = node_at(L, STEP_SUBJECT);
  bool is_resume = node != NULL && resumes_call(node);
  bool is_wake = node != NULL && node->kind == KIND_WAKER && node->role != ROLE_NONE;
  lua_pushstring(L, is_resume ? "resume" : is_wake ? "wake" : calls_handler(node) ? "call" : NULL);
  lua_pushvalue(L, STEP_SUBJECT);
  if (!is_resume) replace_with_promise_of_job(L);
  if (node != NULL && node->role == ROLE_ADOPT)
    slot_get(L, STEP_SUBJECT, JOB_INPUT);
  else
    lua_pushnil(L);
}

/* [-1, +9, m] */
static void push_job_details(lua_State *L, Runtime *rt) {
  const Ring *ring = &((Queue *)lua_touserdata(L, STEP_QUEUE))->ring;
  lua_pushstring(L, kind_of_job(node_at(L, STEP_SUBJECT)));
  push_source_of_job(L, rt, STEP_SUBJECT);
  job_push_realm(L, rt, STEP_SUBJECT);
  lua_rotate(L, STEP_QUEUE, -1);
  lua_pushinteger(L, ring->size);
  lua_pushinteger(L, ring->capacity);
  push_job_purpose(L);
}

/* [-0, +2, m] The promise that stands for a call's work, if it is not its own, and of what kind. */
static void push_promise_served(lua_State *L, Index call) {
  const Node *node = node_at(L, call);
  if (node->kind == KIND_GENERATOR) {
    slot_get(L, call, GENERATOR_REQUEST);
    lua_pushliteral(L, "generator");
    return;
  }
  if (node->reactions == REACTIONS_ONE && node->outcome == OUTCOME_PENDING)
    reactions_push_newest(L, call);
  else
    lua_pushnil(L);
  const Node *reaction = node_at(L, -1);
  if (reaction != NULL && reaction->kind == KIND_WATCHER) {
    replace_with_slot(L, WATCHER_GROUP);
    replace_with_user_value(L, GROUP_SCOPE);
    replace_with_user_value(L, SCOPE_PROMISE);
    lua_pushliteral(L, "group");
  } else {
    lua_pushstring(L, reaction != NULL && reaction->kind == KIND_SCOPE_PROMISE ? "scope" : NULL);
  }
}

/* [-0, +5, m] */
static void push_call_details(lua_State *L, Runtime *rt) {
  const Node *node = node_at(L, STEP_SUBJECT);
  push_source_of_call(L, rt, STEP_SUBJECT);
  lua_State *thread = is_one_of(node, COROUTINE_KINDS) ? call_thread(L, STEP_SUBJECT) : NULL;
  if (is_awaiting(thread))
    push_awaited(L, thread);
  else
    lua_pushnil(L);
  /* An await of a plain value waits only for its turn. */
  if (!lua_isnil(L, -1) && test_promise(L, rt, -1) == NULL) {
    lua_pop(L, 1);
    lua_pushnil(L);
  }
  node_push_context(L, rt, STEP_SUBJECT);
  replace_with_user_value(L, CONTEXT_REALM);
  push_promise_served(L, STEP_SUBJECT);
}

/* Upvalue 2 is the listener. */
static int call_with_details(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  reserve_stack(L, 0);
  mark_chunk_names(rt, true);
  if (test_type(L, rt, STEP_QUEUE, TYPE_QUEUE))
    push_job_details(L, rt);
  else if (test_promise(L, rt, STEP_SUBJECT) || test_type(L, rt, STEP_SUBJECT, TYPE_GENERATOR))
    push_call_details(L, rt);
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
