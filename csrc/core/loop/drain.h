/* A task and the drain that follows it: ticks, then checkpoints, then rejection reports. */
#ifndef MICROTASK_DRAIN_H
#define MICROTASK_DRAIN_H

#include "../run/checkpoint.h"
#include "state.h"

/* [-0, +0, e] Runs the first task of the batch and its drain. Returns false if it has paused. */
INTERNAL bool drain_after_task(lua_State *L, Runtime *rt, Drain *drain);

/* [-0, +0, e] Goes on with a paused drain, or else makes one. Returns false if it has paused. */
INTERNAL bool drain_now(lua_State *L, Runtime *rt, Drain *drain);

/* [-0, +0, m] Times the code that the caller runs from now on as a task, which `drain_now` ends. */
INTERNAL void drain_begin_own_task(lua_State *L, Runtime *rt);

/* Whether a drain would find anything to do. */
INTERNAL bool drain_has_work(const Runtime *rt);

#endif
