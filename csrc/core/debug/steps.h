/* The details that promise hooks and the tracer get about jobs and calls. */
#ifndef MICROTASK_STEPS_H
#define MICROTASK_STEPS_H

#include "../base/runtime.h"

/* [-1, +1, m] Wraps a tracer's listener, to give it the details that `types/core.lua` lists. */
INTERNAL void steps_add_details(lua_State *L, Runtime *rt);

/* [-0, +1, m] Pushes what to give `observe_after`. */
INTERNAL void observe_before(lua_State *L, Runtime *rt, Index queue, Index job);
INTERNAL void observe_after(lua_State *L, Runtime *rt, Index promise);

/* [-1, +1, -] Replaces a job or a reaction with the promise that it works for, or else nil. */
INTERNAL void replace_with_promise_of_job(lua_State *L);

#endif
