#include "call.h"

#include "../base/errors.h"
#include "../context/ownership.h"
#include "../failure/failure.h"
#include "../promise/promise.h"
#include "../promise/queue.h"
#include "generator.h"
#include "member.h"
#include "pool.h"

/*
 * Lua allows 200 nested C calls, and each nested resume takes several. Past MAX_NESTING a caller
 * bounces: it yields, and its own resumer runs the callee.
 */
#define MAX_NESTING 24
#define MAX_DEPTH 50000

/* This many values fit, beside our own, in the room that every C function and thread starts with.
 */
#define FEW_VALUES 6

/* The stack of `call_launch`. */
enum { LAUNCH_CONTEXT = 1, LAUNCH_RESULT, LAUNCH_CALL };

/* A body's stack starts with the catcher. */
static int end_body(lua_State *L, int status, lua_KContext unused) {
  (void)unused;
  if (UNLIKELY(status != LUA_OK && status != LUA_YIELD)) {
    lua_getupvalue(L, 1, 1);
    Runtime *rt = lua_touserdata(L, -1);
    lua_pop(L, 1);
    failure_from_error(L, rt);
    Activation *active = running_call(L, rt);
    if (active != NULL) active->signal = SIGNAL_FAILED;
  }
  return lua_gettop(L) - 1;
}

/* `__close` may yield while `lua_pcallk` unwinds, which it may not while a thread is reset. */
static int run_body(lua_State *L) {
  return end_body(L, lua_pcallk(L, lua_gettop(L) - 2, LUA_MULTRET, 1, 0, end_body), 0);
}

HOT void load_body(lua_State *thread, const Runtime *rt, Call *call) {
  call->thread = thread;
  lua_pushcfunction(thread, run_body);
  push_root(thread, rt, ROOT_CATCHER);
}

void call_load(lua_State *L, Runtime *rt, Index call, int n) {
  lua_State *thread = pool_take(L, rt);
  if (!lua_checkstack(thread, n + 4)) luaL_error(L, "too many arguments for an async function");
  lua_setiuservalue(L, call, SLOT_HANDLER);
  load_body(thread, rt, lua_touserdata(L, call));
  lua_xmove(L, thread, n + 1);
}

void call_abandon(lua_State *L, Index index) {
  Call *call = lua_touserdata(L, index);
  if (call->thread != NULL && is_awaiting(call->thread)) lua_settop(call->thread, 0);
  call->thread = NULL;
  clear_user_value(L, index, SLOT_HANDLER);
}

/* [-0, +0, -] Runs the coroutine until it stops. `count` has its arguments, and then its results.
 */
HOT int switch_to(lua_State *L, Runtime *rt, Activation *active, int *count) {
  const char *await_blocker = rt->await_blocker;
  rt->await_blocker = NULL;
  rt->active = active;
  int status = lua_resume(active->thread, L, *count, count);
  rt->active = active->outer;
  rt->await_blocker = await_blocker;
  return status;
}

static void refuse_yield(lua_State *L, lua_Debug *event) {
  (void)event;
  hook_withdraw(L, runtime_find(L), HOOK_BARE_YIELD);
  luaL_where(L, 1);
  lua_pushliteral(L, "cannot coroutine.yield out of an async function: "
                     "use await, or yield in an asyncGenerator");
  lua_concat(L, 2);
  lua_error(L);
}

/* Only a hook can make `coroutine.yield` raise, so that the body unwinds as for any error. */
static int answer_bare_yields(lua_State *L, Runtime *rt, Activation *active, int *count) {
  int status = LUA_YIELD;
  while (status == LUA_YIELD && active->signal == SIGNAL_NONE) {
    lua_pop(active->thread, *count);
    hook_request(active->thread, rt, HOOK_BARE_YIELD,
                 (HookRequest){.callback = refuse_yield, .mask = LUA_MASKRET});
    *count = 0;
    status = switch_to(L, rt, active, count);
  }
  return status;
}

/* [-0, +1, m] Takes the error of a coroutine that could not even reach its catcher. */
COLD static void take_fatal_error(lua_State *L, Activation *active) {
  lua_xmove(active->thread, L, 1);
  call_abandon(L, active->index);
  failure_wrap(L);
  active->signal = SIGNAL_FAILED;
}

/* [-0, +count, m] Takes the results of a body that has ended, and gives its coroutine back. */
HOT void take_results(lua_State *L, Runtime *rt, Activation *active, int count) {
  if (UNLIKELY(count > FEW_VALUES)) reserve_stack(L, count);
  lua_xmove(active->thread, L, count);
  lua_getiuservalue(L, active->index, SLOT_HANDLER);
  pool_give(L, rt);
  clear_user_value(L, active->index, SLOT_HANDLER);
  active->call->thread = NULL;
  if (active->signal != SIGNAL_FAILED) active->signal = SIGNAL_RETURNED;
}

/* [-0, +count, m] Takes what a coroutine has stopped with. Its signal then says what that is. */
static int take_stop(lua_State *L, Runtime *rt, Activation *active, int status, int count) {
  if (status == LUA_YIELD) status = answer_bare_yields(L, rt, active, &count);
  if (status == LUA_OK) {
    take_results(L, rt, active, count);
  } else if (status == LUA_YIELD) {
    lua_xmove(active->thread, L, count);
  } else {
    take_fatal_error(L, active);
    count = 1;
  }
  return count;
}

/* [-0, +count, m] */
static int advance(lua_State *L, Runtime *rt, Activation *active, int count) {
  int status = switch_to(L, rt, active, &count);
  return take_stop(L, rt, active, status, count);
}

/* [-count, +0, m] */
HOT void settle_call(lua_State *L, Runtime *rt, const Activation *active, int count) {
  if (active->signal == SIGNAL_RETURNED)
    promise_resolve(L, rt, active->index, count);
  else
    promise_settle(L, rt, active->index, OUTCOME_REJECTED);
}

/* [-0, +0, e] Gets the call on top ready to run. Returns its argument count, or else NOT_READY. */
static int prepare(lua_State *L, Runtime *rt, Index index) {
  const Call *call = lua_touserdata(L, index);
  if (call->node.origin == ORIGIN_GENERATOR) return generator_prepare(L, rt, index);
  if (rt->features & FEATURE_OBSERVED) observe_subject(L, rt, "start", index);
  return lua_gettop(call->thread) - 1;
}

/* [-count, +0, e] Acts on the signal. Returns as `prepare` does. */
static int conclude_stretch(lua_State *L, Runtime *rt, const Activation *active, int count) {
  bool is_awaiting = active->signal == SIGNAL_AWAITING;
  if (rt->features & FEATURE_OBSERVED) {
    bool is_suspended = is_awaiting || active->signal == SIGNAL_YIELDED;
    observe_subject(L, rt, is_suspended ? "suspend" : "end", active->index);
  }
  if (is_awaiting) return NOT_READY;
  if (active->call->node.origin != ORIGIN_GENERATOR) {
    settle_call(L, rt, active, count);
    return NOT_READY;
  }
  generator_answer(L, rt, active->index, active->signal);
  return generator_prepare(L, rt, active->index);
}

/* [-0, +1, m] For a coroutine that `coroutine.close` has ended behind our back. */
COLD static int fail_closed(lua_State *L, Runtime *rt, Activation *active) {
  call_abandon(L, active->index);
  push_error(L, rt, "ClosedError", "the coroutine of an async call was closed");
  failure_wrap(L);
  active->signal = SIGNAL_FAILED;
  return 1;
}

/* Moves the activation to the callee above it on the stack, or to the caller below. */
static void shift(lua_State *L, Activation *active, int levels) {
  active->index += levels;
  active->bounced += levels;
  active->depth += levels;
  active->call = lua_touserdata(L, active->index);
  lua_settop(L, active->index);
}

/* [-count, +0, e] Goes on from any signal, until the call and all that it bounced have stopped. */
static void follow_through(lua_State *L, Runtime *rt, Activation *active, int count) {
  for (;;) {
    reserve_stack(L, 0);
    if (active->signal == SIGNAL_BOUNCING) {
      shift(L, active, 1);
      count = prepare(L, rt, active->index);
    } else {
      count = conclude_stretch(L, rt, active, count);
    }
    if (count == NOT_READY) {
      if (active->bounced == 0) return;
      shift(L, active, -1);
      count = 0;
    }
    active->thread = active->call->thread;
    active->signal = SIGNAL_NONE;
    bool is_closed = lua_status(active->thread) != LUA_YIELD && count == 0;
    count = is_closed ? fail_closed(L, rt, active) : advance(L, rt, active, count);
  }
}

HOT Activation activation(lua_State *L, const Runtime *rt, Index index, Call *call, Queue *queue) {
  Activation *outer = rt->active;
  return (Activation){.outer = outer,
                      .call = call,
                      .thread = call->thread,
                      .holder = L,
                      .index = index,
                      .depth = outer ? outer->depth + 1 : 1,
                      .nesting = outer ? outer->nesting + 1 : 1,
                      .queue = queue};
}

/* Whether the call has simply suspended, or simply returned, so that nothing else need happen. */
HOT bool has_suspended(const Runtime *rt, const Activation *active) {
  return active->signal == SIGNAL_AWAITING && !(rt->features & FEATURE_OBSERVED);
}

HOT bool has_returned(const Runtime *rt, const Activation *active, int status) {
  return status == LUA_OK && active->signal == SIGNAL_NONE && !(rt->features & FEATURE_OBSERVED) &&
         active->call->node.origin != ORIGIN_GENERATOR;
}

void call_resume(lua_State *L, Runtime *rt, Index index, Call *call, Queue *queue) {
  if (UNLIKELY(call->thread == NULL)) return;
  Activation active = activation(L, rt, index, call, queue);
  if (UNLIKELY(lua_status(call->thread) != LUA_YIELD)) {
    follow_through(L, rt, &active, fail_closed(L, rt, &active));
    return;
  }
  int count = 0;
  int status = switch_to(L, rt, &active, &count);
  if (has_suspended(rt, &active)) return;
  if (has_returned(rt, &active, status)) {
    take_results(L, rt, &active, count);
    promise_resolve_node(L, rt, index, &call->node, count);
  } else {
    follow_through(L, rt, &active, take_stop(L, rt, &active, status, count));
  }
}

void call_interrupt(lua_State *L, Runtime *rt, Index index, Index failure, Queue *queue) {
  Call *call = lua_touserdata(L, index);
  if (call->thread == NULL || lua_status(call->thread) != LUA_YIELD) {
    call_resume(L, rt, index, call, queue);
    return;
  }
  Activation active = activation(L, rt, index, call, queue);
  active.signal = SIGNAL_INTERRUPTED;
  lua_pushvalue(L, failure);
  lua_xmove(L, call->thread, 1);
  follow_through(L, rt, &active, advance(L, rt, &active, 1));
}

static int return_launched(lua_State *L, Runtime *rt) {
  lua_settop(L, LAUNCH_RESULT);
  lua_pushvalue(L, LAUNCH_CONTEXT);
  context_enter(L, rt);
  return 1;
}

static int end_bounce(lua_State *L, int status, lua_KContext unused) {
  (void)status, (void)unused;
  Runtime *rt = runtime_find(L);
  if (running_call(L, rt) != NULL) return return_launched(L, rt);
  lua_settop(L, LAUNCH_RESULT);
  return lua_yieldk(L, 0, 0, end_bounce);
}

int call_launch(lua_State *L, Runtime *rt) {
  Activation *caller = running_call(L, rt);
  if (caller != NULL && caller->nesting >= MAX_NESTING && lua_isyieldable(L)) {
    caller->signal = SIGNAL_BOUNCING;
    return lua_yieldk(L, 1, 0, end_bounce);
  }
  int count = prepare(L, rt, LAUNCH_CALL);
  if (count != NOT_READY) {
    Activation active = activation(L, rt, LAUNCH_CALL, lua_touserdata(L, LAUNCH_CALL), NULL);
    follow_through(L, rt, &active, advance(L, rt, &active, count));
  }
  return return_launched(L, rt);
}

void call_check_depth(lua_State *L, const Runtime *rt) {
  if (rt->active != NULL && rt->active->depth >= MAX_DEPTH) {
    luaL_error(L, "stack overflow (more than %d nested async calls)", MAX_DEPTH);
  }
}

/* The stack holds the caller's context, then the callable and its arguments. */
static int start_in_context(lua_State *L, Runtime *rt, Origin origin) {
  int count = lua_gettop(L) - 2;
  if (rt->features & FEATURE_REALMS) realm_enter_for(L, rt, 2);
  if (realm_refuses_entry(L, rt, LAUNCH_CONTEXT)) return 1;
  member_new(L, rt, origin);
  lua_pushvalue(L, -1);
  lua_rotate(L, LAUNCH_RESULT, 2);
  call_load(L, rt, LAUNCH_CALL, count);
  member_enrol(L, rt, LAUNCH_CALL);
  return call_launch(L, rt);
}

static int start_in_scope(lua_State *L, Runtime *rt, int origin) {
  reserve_stack(L, 0);
  context_push(L, rt);
  lua_insert(L, LAUNCH_CONTEXT);
  context_change(L, rt, CONTEXT_SCOPE);
  return start_in_context(L, rt, (Origin)origin);
}

int call_start_in(lua_State *L, Runtime *rt, Origin origin) {
  call_check_depth(L, rt);
  return context_protect(L, rt, start_in_scope, (int)origin);
}

static int start_here(lua_State *L, Runtime *rt, int origin) {
  reserve_stack(L, 0);
  context_push(L, rt);
  lua_insert(L, LAUNCH_CONTEXT);
  return start_in_context(L, rt, (Origin)origin);
}

static int start_with_care(lua_State *L, Runtime *rt) {
  call_check_depth(L, rt);
  if (rt->features & FEATURE_REALMS) return context_protect(L, rt, start_here, ORIGIN_CALL);
  return start_here(L, rt, ORIGIN_CALL);
}

HOT bool can_start_plainly(const Runtime *rt, int count) {
  return rt->context == NULL && rt->features == 0 && count <= FEW_VALUES &&
         (rt->active == NULL || rt->active->nesting < MAX_NESTING);
}

/*
 * Starts a call with the stack's values from `first` to `top` as its arguments. The coroutine stays
 * on the stack above the call, and goes into the call only if it outlasts this.
 */
HOT int start_plainly(lua_State *L, Runtime *rt, int callable, Index first, Index top) {
  Call *call = (Call *)promise_new(L, rt, sizeof *call, SLOT_HANDLER, 0);
  call->node.origin = ORIGIN_CALL;
  load_body(pool_take(L, rt), rt, call);
  lua_pushvalue(L, callable);
  for (Index argument = first; argument <= top; argument++) lua_pushvalue(L, argument);
  int count = top - first + 1;
  lua_xmove(L, call->thread, count + 1);
  count += 2;
  Activation active = activation(L, rt, top + 1, call, NULL);
  int status = switch_to(L, rt, &active, &count);
  if (has_returned(rt, &active, status) && count <= FEW_VALUES) {
    pool_give(L, rt);
    lua_xmove(call->thread, L, count);
    call->thread = NULL;
    promise_resolve_node(L, rt, active.index, &call->node, count);
  } else {
    lua_setiuservalue(L, active.index, SLOT_HANDLER);
    if (!has_suspended(rt, &active))
      follow_through(L, rt, &active, take_stop(L, rt, &active, status, count));
  }
  context_reset(L, rt);
  return 1;
}

int call_start(lua_State *L, Runtime *rt) {
  Index top = lua_gettop(L);
  return can_start_plainly(rt, top) ? start_plainly(L, rt, 1, 2, top) : start_with_care(L, rt);
}

int call_async_function(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  Index top = lua_gettop(L);
  if (can_start_plainly(rt, top)) return start_plainly(L, rt, lua_upvalueindex(2), 1, top);
  lua_pushvalue(L, lua_upvalueindex(2));
  lua_insert(L, 1);
  return start_with_care(L, rt);
}
