/*
 * Making a coroutine costs more than the rest of a short call, so a finished one is kept for the
 * next. The idle ones wait on the stack of a thread that never runs. Those that no call has needed
 * between two collections are dropped.
 *
 * So that `inspect` can find every suspended call, each coroutine also goes on a weak list when it
 * is made. A scope with many members is called crowded. It lists its calls anyway, so to save
 * memory their coroutines stay unlisted, and the scope itself is noted instead.
 */
#ifndef MICROTASK_POOL_H
#define MICROTASK_POOL_H

#include "../base/debug_hook.h"
#include "scope.h"

/* [-0, +1, m] */
INTERNAL lua_State *pool_push_new_thread(lua_State *L, Runtime *rt, Node *call);

/* [-0, +0, m] Lists the coroutine on top, which was left off for `call`. Runs no finalizer. */
INTERNAL void pool_list_late(lua_State *L, Runtime *rt, Node *call);

/* [-0, +0, m] Lists all that were left off for a scope, which is about to end. */
INTERNAL void pool_list_members(lua_State *L, Runtime *rt, Index scope);

/* [-0, +1, m] Pushes a list of the coroutines. */
INTERNAL void pool_push_threads(lua_State *L, Runtime *rt);

/* [-0, +0, m] Lets go of the threads that have sat unused. Called once in each collection. */
INTERNAL void pool_trim(lua_State *L, Runtime *rt);

/*
 * [-0, +0, -] Drops the threads that have become idle since the last fence. With `is_fenced` it
 * sets a new one, and the threads that are idle now stay out of reach until the next call.
 */
INTERNAL void pool_fence(Runtime *rt, bool is_fenced);

/*
 * [-0, +1, m] Pushes a thread with an empty stack, and with the caller's debug hook. A new one
 * stays unlisted if `call`, which may be NULL, is about to join a crowded scope.
 */
HOT lua_State *pool_take(lua_State *L, Runtime *rt, Node *call) {
  AsyncState *state = edit_async_state(rt);
  lua_State *thread = NULL;
  if (UNLIKELY(state->idle_count == state->idle_floor)) {
    thread = pool_push_new_thread(L, rt, call);
  } else {
    lua_xmove(state->idle_stack, L, 1);
    thread = state->idle_threads[--state->idle_count];
    if (state->idle_count < state->idle_low_water) state->idle_low_water = state->idle_count;
  }
  if (UNLIKELY(lua_gethookmask(L) || (rt->threads_may_have_hooks &&
                                      (lua_gethookmask(thread) || rt->hooks[HOOK_SHARED].mask))))
    hook_pass_on(L, rt);
  return thread;
}

/* [-1, +0, m] Takes back a thread whose body has returned and whose stack is empty. */
HOT void pool_give(lua_State *L, Runtime *rt, lua_State *thread, Node *call) {
  AsyncState *state = edit_async_state(rt);
  if (UNLIKELY(state->idle_count == POOL_LIMIT)) {
    lua_pop(L, 1);
    return;
  }
  if (UNLIKELY(call->has_unlisted_thread)) pool_list_late(L, rt, call);
  lua_xmove(L, state->idle_stack, 1);
  state->idle_threads[state->idle_count++] = thread;
}

#endif
