#include "await.h"

#include "../promise/reaction.h"
#include "../timer/clock.h"
#include "resumption.h"
#include "wait.h"

/* A continuation's context describes the frame: these two bits, and then the number of values. */
enum { FRAME_HAS_PROMISE = 1, FRAME_HAS_CONTEXT = 2, FRAME_VALUE = 4 };

/* How many slots hold what is awaited. There is always one, so that the frame is not empty. */
static int awaited_slots(lua_KContext frame) {
  return frame >= FRAME_VALUE ? (int)(frame / FRAME_VALUE) : 1;
}

HOT Node *find_promise(lua_State *L, Runtime *rt, int count) {
  Node *promise = test_promise(L, rt, 1);
  if (UNLIKELY(promise == NULL)) {
    if (!may_be_thenable(lua_type(L, 1)) || !push_then_method(L, rt, 1)) return NULL;
    lua_settop(L, 1);
    return promise_from(L, rt, 1);
  }
  if (UNLIKELY(count > 1)) lua_settop(L, 1);
  return promise;
}

Node *await_find_promise(lua_State *L, Runtime *rt) {
  return find_promise(L, rt, lua_gettop(L));
}

/* Whether a call is inside a bound function of a realm that can close before its own does. */
static bool is_visiting(const Runtime *rt, const Activation *active) {
  return current_context(rt)->is_in_realm && current_context(rt)->realm != active->context->realm;
}

/* The values end up on top of the stack. */
HOT int take_outcome(lua_State *L, Runtime *rt, lua_KContext frame) {
  if (UNLIKELY(frame & FRAME_HAS_CONTEXT)) {
    lua_rotate(L, awaited_slots(frame) + 1, -1);
    context_enter(L, rt);
    if (is_visiting(rt, async_state(rt)->active)) wait_end_visiting(L, rt);
  }
  if (UNLIKELY(async_state(rt)->active->state == CALL_INTERRUPTED)) {
    async_state(rt)->active->state = CALL_RUNNING;
    return raise_failure(L, rt, lua_gettop(L));
  }
  if (!(frame & FRAME_HAS_PROMISE)) return (int)(frame / FRAME_VALUE);
  slot_get(L, 1, PROMISE_RESULT);
  Outcome outcome = check_voided(L, node_at(L, 1)->outcome);
  if (UNLIKELY(outcome == OUTCOME_REJECTED)) return raise_failure(L, rt, lua_gettop(L));
  return expand_result(L, outcome);
}

int await_take(lua_State *L, Runtime *rt, lua_KContext frame) {
  int count = take_outcome(L, rt, frame);
  lua_rotate(L, 1, count);
  lua_settop(L, count);
  return count;
}

int await_again(lua_State *L, lua_KContext frame, lua_KFunction next) {
  lua_settop(L, awaited_slots(frame) + ((frame & FRAME_HAS_CONTEXT) != 0));
  return lua_yieldk(L, 0, frame, next);
}

static int return_awaited(lua_State *L, int status, lua_KContext frame) {
  (void)status;
  Runtime *rt = upvalue_runtime(L);
  if (UNLIKELY(running_call(L, rt) == NULL)) return await_again(L, frame, return_awaited);
  return take_outcome(L, rt, frame);
}

/* Whether the call's job would be the next to run anyway, so that it need not suspend. */
HOT bool can_skip_switch(const Runtime *rt, const Activation *active) {
  Queue *queue = active->queue;
  if (queue == NULL || active->delegators > 0) return false;
  if (active->call->needs_routing && promise_state(rt)->has_other_queues) return false;
  if (queue_take_shortcut(rt, queue)) return true;
  if (queue->ring.size > 0 || queue != default_queue(rt) || !can_take_head_start(rt)) return false;
  queue_take_head_start(queue);
  return true;
}

/* [-0, +0, m] A generator is no member, and its request has been enrolled from the start. */
HOT void enrol_running_call(lua_State *L, Runtime *rt, const Activation *active) {
  if (!active->context->is_cancellable || active->call->is_enrolled) return;
  if (active->call->kind == KIND_GENERATOR) return;
  activation_push_call(L, active);
  member_enrol(L, rt, lua_gettop(L));
  lua_pop(L, 1);
}

/* [-0, +0, m] Has a job resume the call. Returns false if there is no need to suspend. */
HOT bool schedule_resume(lua_State *L, Runtime *rt, const Activation *active, Node *promise) {
  Node *call = active->call;
  if (promise != NULL && promise->outcome == OUTCOME_PENDING) {
    enrol_running_call(L, rt, active);
    activation_push_call(L, active);
    reactions_add(L, 1, promise, call);
    return true;
  }
  if (promise != NULL && promise->outcome == OUTCOME_REJECTED) mark_handled(L, rt, 1, promise);
  if (can_skip_switch(rt, active)) return false;
  enrol_running_call(L, rt, active);
  if (UNLIKELY(!can_enqueue_directly(rt, call))) {
    activation_push_call(L, active);
    job_enqueue_routed(L, rt, lua_gettop(L));
    lua_pop(L, 1);
  } else {
    lua_pushvalue(active->resumer, active->index);
    job_enqueue_directly(active->resumer, rt);
  }
  return true;
}

/* An input of OUTCOME_PENDING would mean that the call is already on a promise's list. */
HOT void prepare_to_resume(Node *call) {
  call->role = ROLE_RESUME;
  call->input = OUTCOME_NO_VALUE;
}

/* Whether the call is in its own context, and cannot have been cancelled. */
HOT bool is_ordinary_await(const Runtime *rt, const Activation *active) {
  const Context *context = current_context(rt);
  if (UNLIKELY(context != active->context)) return false;
  if (!context->is_cancellable) return true;
  return !UNLIKELY(context_may_be_cancelled(context) || active->call->kind == KIND_GENERATOR);
}

/* [-0, +0, m] Enrols the running call. If that is cancelled, begins a late wait and says so. */
static bool enrol_or_wait_late(lua_State *L, Runtime *rt, const Activation *active, Index source,
                               bool spares_values) {
  Index call = lua_gettop(L) + 1;
  Index member = call + 1;
  activation_push_call(L, active);
  call_push_member(L, call);
  if (active->call->kind != KIND_GENERATOR) member_enrol(L, rt, member);
  bool is_late =
      !lua_isnil(L, member) && wait_begin_late(L, rt, member, call, source, spares_values);
  if (!is_late && is_visiting(rt, active)) is_late = wait_begin_visiting(L, rt, call, source);
  lua_settop(L, call - 1);
  return is_late;
}

static int await_with(lua_State *L, Runtime *rt, Activation *active, lua_KFunction next,
                      bool spares_values) {
  int count = lua_gettop(L);
  Node *promise = find_promise(L, rt, count);
  lua_KContext frame = promise != NULL ? FRAME_HAS_PROMISE : (lua_KContext)count * FRAME_VALUE;
  if (count == 0) lua_pushnil(L);
  prepare_to_resume(active->call);
  bool is_late = !is_ordinary_await(rt, active) &&
                 enrol_or_wait_late(L, rt, active, promise != NULL, spares_values);
  if (!is_late && !schedule_resume(L, rt, active, promise)) return next(L, LUA_OK, frame);
  if (current_context(rt) != active->context) {
    context_push(L, rt);
    frame |= FRAME_HAS_CONTEXT;
  }
  if (promise != NULL) lua_pushnumber(L, program_roughly_now(rt));
  active->state = CALL_AWAITING;
  return lua_yieldk(L, 0, frame, next);
}

/* These two continuations get the runtime as their context, which is the quickest way to it. */

static int return_settled(lua_State *L, int status, lua_KContext runtime) {
  (void)status;
  Runtime *rt = (Runtime *)runtime; /* NOLINT(performance-no-int-to-ptr) */
  if (UNLIKELY(running_call(L, rt) == NULL))
    return await_again(L, FRAME_HAS_PROMISE, return_awaited);
  return take_outcome(L, rt, FRAME_HAS_PROMISE);
}

static int return_top(lua_State *L, int status, lua_KContext runtime) {
  const Runtime *rt = (const Runtime *)runtime; /* NOLINT(performance-no-int-to-ptr) */
  const Activation *active = running_call(L, rt);
  if (UNLIKELY(active == NULL || active->state != CALL_RUNNING))
    return return_settled(L, status, runtime);
  return 1;
}

/* This is `await_with` for a promise, less the tests that an ordinary await does not need. */
int await_arguments(lua_State *L, Runtime *rt, Activation *active) {
  if (UNLIKELY(!lua_isyieldable(L))) return await_refuse(L, rt, "await");
  Node *promise = is_ordinary_await(rt, active) ? peek_type(L, rt, 1, TYPE_PROMISE) : NULL;
  if (UNLIKELY(promise == NULL)) return await_with(L, rt, active, return_awaited, false);
  bool has_value = promise->outcome == OUTCOME_ONE_VALUE;
  if (has_value) slot_get(L, 1, PROMISE_RESULT);
  prepare_to_resume(active->call);
  if (!schedule_resume(L, rt, active, promise)) {
    return has_value ? 1 : take_outcome(L, rt, FRAME_HAS_PROMISE);
  }
  if (!has_value) lua_pushnumber(L, program_roughly_now(rt));
  active->state = CALL_AWAITING;
  return lua_yieldk(L, 0, (lua_KContext)rt, has_value ? return_top : return_settled);
}

int await_then(lua_State *L, Runtime *rt, lua_KFunction next) {
  return await_with(L, rt, async_state(rt)->active, next, true);
}

static bool is_being_closed(const lua_State *L, const Runtime *rt) {
  for (const Resumption *each = resumption_of(rt, L); each; each = resumption_outside(each)) {
    if (each->kind == BY_CLOSE) return true;
  }
  return false;
}

int await_refuse(lua_State *L, const Runtime *rt, const char *name) {
  static const char CURE[] = "start an async function there, with async or spawn";
  static const char PLAIN[] = "a coroutine that is not an async function's";
  bool is_in_call = enclosing_call(L, rt) != NULL;
  lua_State *base = base_thread(rt, L);
  if (in_finalizer(L)) return luaL_error(L, "cannot %s inside a __gc finalizer: %s", name, CURE);
  if (is_being_closed(L, rt)) {
    return luaL_error(L, "cannot %s inside %s, in a <close> that wrap or close runs: %s", name,
                      PLAIN,
                      "an async function's <close> can, as can one that a pcall inside it runs");
  }
  if (!is_in_call && base != rt->main_thread) {
    return luaL_error(L, "cannot %s inside %s: %s", name, PLAIN,
                      "use microtask.coroutine in place of Lua's own library, or use async");
  }
  bool could_wait = is_in_call || (at_top_level(base, rt) && !can_yield_to_base(rt, L));
  if (rt->await_blocker != NULL || !could_wait) {
    return luaL_error(L, "cannot %s inside %s, which is not an async function: %s", name,
                      rt->await_blocker ? rt->await_blocker : "a callback", CURE);
  }
  return luaL_error(L, "cannot %s across a C call, such as table.sort, string.gsub or require: %s",
                    name, "await the values first, in the async function itself");
}
