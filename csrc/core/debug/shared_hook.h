/*
 * A debugger's hook for all of a state's async code. A thread takes Lua's hook only from its maker,
 * so one that is set later would miss the calls that are suspended by then.
 */
#ifndef MICROTASK_SHARED_HOOK_H
#define MICROTASK_SHARED_HOOK_H

#include "../async/state.h"

/*
 * [-0, +0, m] Sets the hook on the main thread, the caller and every async call. The coroutines of
 * `microtask.coroutine` get it when they next run. The arguments are those of `lua_sethook`.
 */
INTERNAL void shared_hook_set(lua_State *L, Runtime *rt, lua_Hook hook, int mask, int count);

/* [-0, +0, m] The same for a Lua function, which is called as `debug.sethook` would call it. */
INTERNAL void shared_hook_set_function(lua_State *L, Runtime *rt, Index function, int mask,
                                       int count);

#endif
