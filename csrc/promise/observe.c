#include "observe.h"

#include "../failure/events.h"
#include "../failure/source.h"
#include "job.h"
#include "promise.h"

static int emit_protected(lua_State *L) {
  Runtime *rt = lua_touserdata(L, 1);
  events_emit(L, rt, (Event)lua_tointeger(L, 2), lua_gettop(L) - 2);
  return 0;
}

/* [-n, +0, m] The runtime is in the middle of a step, which even a failed report must not cut. */
static void notify(lua_State *L, Runtime *rt, Event event, int n) {
  Index top = lua_gettop(L) - n;
  if (!rt->in_observer && events_heard(rt, event) && lua_checkstack(L, 3)) {
    lua_pushcfunction(L, emit_protected);
    lua_pushlightuserdata(L, rt);
    lua_pushinteger(L, event);
    lua_rotate(L, top + 1, 3);
    rt->in_observer = true;
    lua_pcall(L, n + 2, 0, 0);
    rt->in_observer = false;
  }
  lua_settop(L, top);
}

bool observe_wants_steps(const Runtime *rt) {
  return !rt->in_observer && events_heard(rt, EVENT_STEP);
}

void observe_step(lua_State *L, Runtime *rt, const char *step, int n) {
  lua_pushstring(L, step);
  lua_insert(L, -(n + 1));
  notify(L, rt, EVENT_STEP, n + 1);
}

/* [-0, +0, m] */
static void step_of(lua_State *L, Runtime *rt, const char *step, Index subject) {
  if (!observe_wants_steps(rt)) return;
  lua_pushvalue(L, subject);
  observe_step(L, rt, step, 1);
}

void observe_init(lua_State *L, Runtime *rt, Index promise, Index parent) {
  lua_pushvalue(L, promise);
  if (parent != 0)
    lua_pushvalue(L, parent);
  else
    lua_pushnil(L);
  notify(L, rt, EVENT_INIT, 2);
}

void observe_settled(lua_State *L, Runtime *rt, Index promise) {
  lua_pushvalue(L, promise);
  notify(L, rt, EVENT_SETTLED, 1);
}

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

/* [-0, +0, m] */
static void step_of_job(lua_State *L, Runtime *rt, const char *step, Index queue, Index job) {
  if (!observe_wants_steps(rt)) return;
  const Ring *ring = &((Queue *)lua_touserdata(L, queue))->ring;
  reserve_stack(L, 0);
  lua_pushvalue(L, job);
  lua_pushstring(L, kind_of_job(node_at(L, job)));
  push_source_of_job(L, rt, job);
  job_push_realm(L, rt, job);
  lua_pushvalue(L, queue);
  lua_pushinteger(L, ring->size);
  lua_pushinteger(L, ring->capacity);
  observe_step(L, rt, step, 7);
}

void observe_queued(lua_State *L, Runtime *rt, Index queue, Index job) {
  step_of_job(L, rt, "queued", queue, job);
}

void observe_skipped(lua_State *L, Runtime *rt, Index queue, Index job) {
  step_of_job(L, rt, "skipped", queue, job);
}

void observe_terminated(lua_State *L, Runtime *rt, Index queue) {
  step_of(L, rt, "terminated", queue);
}

void observe_checkpoint(lua_State *L, Runtime *rt, Index queue, bool is_start) {
  step_of(L, rt, is_start ? "checkpoint" : "checkpointEnd", queue);
}

void observe_call(lua_State *L, Runtime *rt, const char *step, Index call) {
  if (!observe_wants_steps(rt)) return;
  reserve_stack(L, 0);
  lua_pushvalue(L, call);
  push_source_of_call(L, rt, call);
  observe_step(L, rt, step, 2);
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
  step_of_job(L, rt, "job", queue, job);
  push_subject(L, rt, job);
  if (lua_isnil(L, -1)) return;
  lua_pushvalue(L, -1);
  notify(L, rt, EVENT_BEFORE, 1);
}

void observe_after(lua_State *L, Runtime *rt, Index promise) {
  reserve_stack(L, 0);
  if (!lua_isnil(L, promise)) {
    lua_pushvalue(L, promise);
    notify(L, rt, EVENT_AFTER, 1);
  }
  if (observe_wants_steps(rt)) observe_step(L, rt, "jobEnd", 0);
}
