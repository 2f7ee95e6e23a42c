/*
 * The only owner of Lua's debug hook. A thread has room for one hook, and several parts of the
 * library need it, as may a debugger or a coverage tool. So each part makes a request here, and one
 * hook serves all the requests, after calling the hook that it has displaced. Only the last one
 * displaced is remembered, so threads that had different hooks of their own end up with that one.
 *
 * A request is made for the whole runtime, but it reaches a thread only when it is applied there or
 * when the thread inherits the hook from its maker.
 */
#ifndef MICROTASK_DEBUG_HOOK_H
#define MICROTASK_DEBUG_HOOK_H

#include "runtime.h"

/* Makes or changes a request, and applies it to a thread. A signal handler may call this. */
INTERNAL void hook_request(lua_State *thread, Runtime *rt, HookUser user, HookRequest request);

/*
 * Makes the sampler's request, for the thread's next instruction, call or return. Its callback must
 * withdraw it. This is for a signal handler that runs too often to trust to luck, so it does
 * nothing if it has interrupted another change of a hook.
 */
INTERNAL void hook_request_once(lua_State *thread, Runtime *rt, lua_Hook callback);

/*
 * Ends a request. With none left, the thread gets back the hook that it had before. Only a hook
 * with a long count stays behind ours, once the state has been sampled.
 */
INTERNAL void hook_withdraw(lua_State *thread, Runtime *rt, HookUser user);

/* Gives a thread the hook that the current requests call for. */
INTERNAL void hook_apply(lua_State *thread, Runtime *rt);

/* The same, but it leaves alone a thread that has that hook, whose count would start anew. */
INTERNAL void hook_catch_up(lua_State *thread, Runtime *rt);

/* [-1, +0, -] Keeps a Lua function, or else false, for `hook_call_function`. */
INTERNAL void hook_keep_function(lua_State *L, const Runtime *rt);

/* A hook that calls that function with the event's name and the line, as Lua's own does. */
INTERNAL void hook_call_function(lua_State *L, lua_Debug *frame);

/*
 * Takes the watchdog's hook back, if it is wanted and somebody has replaced it on this thread. The
 * time until then may have been spent in that other hook, so `hook_retaken_at` notes the moment.
 */
INTERNAL void hook_reclaim(lua_State *thread, Runtime *rt);

/* [-0, +0, m] Gives the thread on top the caller's hook, as Lua does for a new coroutine. */
INTERNAL void hook_pass_on(lua_State *L, Runtime *rt);

/*
 * [-0, +0, e] For a long run of C code. It takes our hook back if somebody has replaced it, and
 * lets a waiting hook run: that is how Ctrl-C stops plain `lua`.
 */
INTERNAL void hook_attend(lua_State *L, Runtime *rt);

/* Whether a thread is inside a function that another's hook has called, by way of ours. */
INTERNAL bool hook_has_paused(const Runtime *rt, lua_State *thread);

/* The system's clock, but it stands still while the watchdog's hook is calling another's. */
static inline double clock_outside_hooks(const Runtime *rt) {
  return system_clock() - rt->ms_in_other_hooks;
}

#endif
