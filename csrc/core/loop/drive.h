/* The ways in which the top level runs the loop. Each raises an error anywhere else. */
#ifndef MICROTASK_DRIVE_H
#define MICROTASK_DRIVE_H

#include "state.h"

/* [-0, +0, v] */
INTERNAL void drive_check_top_level(lua_State *L, Runtime *rt, const char *name);

/* The rest of a top-level `await`. */
INTERNAL int drive_await(lua_State *L, Runtime *rt);

/* The rest of `run`, whose stack is empty or holds the promise of its function. */
INTERNAL int drive_run(lua_State *L, Runtime *rt);

/* [-0, +0, e] Returns the ms until more is due, or -1 if idle. The budget may be HUGE_VAL. */
INTERNAL double drive_step(lua_State *L, Runtime *rt, double budget_ms);

/* [-0, +0, e] Drains without beginning a turn. With `ends_turn`, also finishes a paused one. */
INTERNAL void drive_drain(lua_State *L, Runtime *rt, bool ends_turn);

/* Does nothing while the loop is steered. */
INTERNAL void drive_set_virtual_time(Runtime *rt, bool is_virtual);

/* [-0, +0, e] Runs the loop for some virtual time. */
INTERNAL void drive_advance(lua_State *L, Runtime *rt, double ms);

/* [-0, +0, e] Drains, and runs the rest of the current phase; or else only the next job or task. */
INTERNAL void drive_batch(lua_State *L, Runtime *rt, bool is_single);

/* [-0, +0, m] Ends a termination. The loop will begin a new drain. */
INTERNAL void drive_end_termination(lua_State *L, Runtime *rt);

/* [-0, +0, -] Whether an `await` is at the top level, or in a coroutine that this has resumed. */
INTERNAL bool drive_can_await(lua_State *L, const Runtime *rt);

/* [-0, +0, e] How long the loop could wait now, or -1 if it has nothing to wait for. */
INTERNAL double drive_ms_until_due(lua_State *L, Runtime *rt);

#endif
