/* Async tracebacks: the frames of one coroutine after another, from cause to waiter. */
#ifndef MICROTASK_TRACEBACK_H
#define MICROTASK_TRACEBACK_H

#include "../base/runtime.h"

/* [-0, +1, m] `traceback`. `message` is a reason's index, or 0. Only text is shown. */
INTERNAL void traceback_push_current(lua_State *L, Runtime *rt, Index message);

/* [-0, +1, m] The same for a hook, from `level` on. `limit` is as in a CallerWalk. */
INTERNAL void traceback_push_sampled(lua_State *L, Runtime *rt, int level, int limit);

/* [-0, +1, m] `promise:traceback`. */
INTERNAL void traceback_push_of_promise(lua_State *L, Runtime *rt, Index promise);

/* [-0, +1, m] The frames of one thread. */
INTERNAL void traceback_push_of_thread(lua_State *L, Runtime *rt, lua_State *thread, Index message);

#endif
