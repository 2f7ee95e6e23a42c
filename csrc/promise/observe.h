/*
 * What promise hooks and the tracer hear. Call these only under FEATURE_OBSERVED. A listener's own
 * work is not observed, and its errors are reported, not raised. Each is [-0, +0, m] unless noted.
 *
 * The tracer hears steps: a name, and then the values that `lua/meta/core.lua` lists.
 */
#ifndef MICROTASK_OBSERVE_H
#define MICROTASK_OBSERVE_H

#include "../base/runtime.h"

INTERNAL void observe_init(lua_State *L, Runtime *rt, Index promise, Index parent);
INTERNAL void observe_settled(lua_State *L, Runtime *rt, Index promise);
INTERNAL void observe_queued(lua_State *L, Runtime *rt, Index queue, Index job);
INTERNAL void observe_skipped(lua_State *L, Runtime *rt, Index queue, Index job);
INTERNAL void observe_terminated(lua_State *L, Runtime *rt, Index queue);
INTERNAL void observe_checkpoint(lua_State *L, Runtime *rt, Index queue, bool is_start);
INTERNAL void observe_call(lua_State *L, Runtime *rt, const char *step, Index call);

/* [-0, +1, m] Pushes what to give `observe_after`. */
INTERNAL void observe_before(lua_State *L, Runtime *rt, Index queue, Index job);
INTERNAL void observe_after(lua_State *L, Runtime *rt, Index promise);

/* Whether the tracer would hear a step now. */
INTERNAL bool observe_wants_steps(const Runtime *rt);

/* [-n, +0, m] */
INTERNAL void observe_step(lua_State *L, Runtime *rt, const char *step, int n);

#endif
