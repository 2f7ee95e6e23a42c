/*
 * An await keeps what it waits for on its own stack while it is suspended, so resuming it passes
 * nothing. The continuation's context is the number of plain values there, or A_PROMISE.
 */
#include "await.h"

#include "../failure/failure.h"
#include "../promise/reaction.h"
#include "member.h"
#include "wait.h"

#define A_PROMISE (-1)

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

HOT int take_values(lua_State *L, Runtime *rt, const Node *promise) {
  lua_getiuservalue(L, 1, SLOT_RESULT);
  if (UNLIKELY(promise->outcome == OUTCOME_REJECTED)) return failure_raise(L, rt, lua_gettop(L));
  return expand_result(L, promise->outcome);
}

/* The values end up on top of the stack. */
HOT int take_outcome(lua_State *L, Runtime *rt, lua_KContext awaited) {
  if (UNLIKELY(rt->active->signal == SIGNAL_INTERRUPTED)) {
    rt->active->signal = SIGNAL_NONE;
    return failure_raise(L, rt, lua_gettop(L));
  }
  return awaited == A_PROMISE ? take_values(L, rt, node_at(L, 1)) : (int)awaited;
}

int await_take(lua_State *L, Runtime *rt, lua_KContext awaited) {
  int count = take_outcome(L, rt, awaited);
  if (lua_gettop(L) > count) lua_remove(L, 1);
  return count;
}

int await_again(lua_State *L, lua_KContext awaited, lua_KFunction next) {
  lua_settop(L, awaited > 1 ? (int)awaited : 1);
  return lua_yieldk(L, 0, awaited, next);
}

static int return_awaited(lua_State *L, int status, lua_KContext awaited) {
  (void)status;
  Runtime *rt = upvalue_runtime(L);
  if (UNLIKELY(running_call(L, rt) == NULL)) return await_again(L, awaited, return_awaited);
  return take_outcome(L, rt, awaited);
}

HOT bool skip_switch(const Runtime *rt, const Activation *active) {
  return active->queue != NULL && active->bounced == 0 && queue_take_shortcut(rt, active->queue);
}

/* [-0, +0, m] The call is its own reaction. Returns false if it need not suspend. */
HOT bool subscribe_call(lua_State *L, Runtime *rt, const Activation *active, Node *promise,
                        int top) {
  bool is_pending = promise != NULL && promise->outcome == OUTCOME_PENDING;
  if (!is_pending) {
    if (promise != NULL) mark_handled(L, rt, 1, promise);
    if (skip_switch(rt, active)) return false;
  }
  active->call->node.role = ROLE_RESUME;
  call_push_running(L, rt);
  if (is_pending)
    reaction_link(L, 1, promise, top + 1);
  else
    job_enqueue(L, rt, top + 1);
  lua_settop(L, top);
  return true;
}

/* [-0, +0, m] A separate node carries the context, and cancellation can withdraw it. */
static bool subscribe_waiter(lua_State *L, Runtime *rt, const Activation *active, Node *promise,
                             bool spares_plain) {
  Index call = lua_gettop(L) + 1;
  Index member = call + 1;
  Index waiter = call + 2;
  reserve_stack(L, 0);
  call_push_running(L, rt);
  if (active->call->node.origin == ORIGIN_GENERATOR)
    lua_getiuservalue(L, call, SLOT_EXTRA);
  else
    lua_pushvalue(L, call);
  bool is_pending = promise != NULL && promise->outcome == OUTCOME_PENDING;
  bool is_skipped = !is_pending && !member_is_cancelled(L, member) && skip_switch(rt, active);
  if (is_skipped) {
    if (promise != NULL) mark_handled(L, rt, 1, promise);
  } else {
    job_new(L, rt, ROLE_RESUME_FOR, sizeof(Node), SLOT_CONTEXT);
    set_user_value(L, waiter, SLOT_TARGET, call);
    if (promise != NULL)
      wait_begin(L, rt, member, waiter, 1);
    else
      wait_for_tick(L, rt, member, waiter, spares_plain);
  }
  lua_settop(L, call - 1);
  return !is_skipped;
}

static int await_with(lua_State *L, Runtime *rt, Activation *active, lua_KFunction next,
                      bool spares_plain) {
  int top = lua_gettop(L);
  Node *promise = find_promise(L, rt, top);
  lua_KContext awaited = promise != NULL ? A_PROMISE : top;
  if (UNLIKELY(top == 0)) lua_pushnil(L);
  if (promise != NULL || top == 0) top = 1;
  bool must_suspend = rt->context == NULL ? subscribe_call(L, rt, active, promise, top)
                                          : subscribe_waiter(L, rt, active, promise, spares_plain);
  if (!must_suspend) return next(L, LUA_OK, awaited);
  active->signal = SIGNAL_AWAITING;
  return lua_yieldk(L, 0, awaited, next);
}

static int await_anything(lua_State *L, Runtime *rt, Activation *active) {
  if (!lua_isyieldable(L)) return await_refuse(L, rt, "await");
  return await_with(L, rt, active, return_awaited, false);
}

/* These two continuations get the runtime as their context, which is the quickest way to it. */

static int return_top(lua_State *L, int status, lua_KContext runtime) {
  (void)status;
  const Runtime *rt = (const Runtime *)runtime; /* NOLINT(performance-no-int-to-ptr) */
  return UNLIKELY(running_call(L, rt) == NULL) ? await_again(L, A_PROMISE, return_awaited) : 1;
}

static int return_settled(lua_State *L, int status, lua_KContext runtime) {
  (void)status;
  Runtime *rt = (Runtime *)runtime; /* NOLINT(performance-no-int-to-ptr) */
  if (UNLIKELY(running_call(L, rt) == NULL)) return await_again(L, A_PROMISE, return_awaited);
  return take_values(L, rt, node_at(L, 1));
}

/* The common awaits: on a promise that has one value or no other reaction, with no feature on. */
int await_arguments(lua_State *L, Runtime *rt, Activation *active) {
  bool is_plain = rt->context == NULL && can_enqueue_directly(rt) && lua_isyieldable(L);
  Node *promise = is_plain ? peek_type(L, rt, 1, TYPE_PROMISE) : NULL;
  if (UNLIKELY(promise == NULL)) return await_anything(L, rt, active);
  lua_KFunction next = return_top;
  if (promise->outcome == OUTCOME_ONE_VALUE) {
    lua_getiuservalue(L, 1, SLOT_RESULT);
    if (skip_switch(rt, active)) return 1;
    lua_pushvalue(active->holder, active->index);
    job_enqueue_directly(active->holder, rt);
  } else if (promise->outcome == OUTCOME_PENDING && !(promise->flags & HAS_REACTION)) {
    call_push_running(L, rt);
    lua_setiuservalue(L, 1, SLOT_RESULT);
    promise->flags |= HAS_REACTION;
    next = return_settled;
  } else {
    return await_anything(L, rt, active);
  }
  active->call->node.role = ROLE_RESUME;
  active->signal = SIGNAL_AWAITING;
  return lua_yieldk(L, 0, (lua_KContext)rt, next);
}

int await_then(lua_State *L, Runtime *rt, lua_KFunction next) {
  return await_with(L, rt, rt->active, next, true);
}

int await_refuse(lua_State *L, const Runtime *rt, const char *name) {
  static const char CURE[] = "start an async function there, with async or spawn";
  bool is_in_call = running_call(L, rt) != NULL;
  if (in_finalizer(L)) return luaL_error(L, "cannot %s inside a __gc finalizer: %s", name, CURE);
  if (!is_in_call && L != rt->main_thread) {
    return luaL_error(L, "cannot %s inside a coroutine that is not an async function's: %s", name,
                      "use async in place of coroutine.wrap, or asyncGenerator for an iterator");
  }
  if (rt->await_blocker != NULL || !is_in_call) {
    return luaL_error(L, "cannot %s inside %s, which is not an async function: %s", name,
                      rt->await_blocker ? rt->await_blocker : "a callback", CURE);
  }
  return luaL_error(L, "cannot %s across a C call, such as table.sort, string.gsub or require: %s",
                    name, "await the values first, in the async function itself");
}
