/*
 * A steered loop never waits and never polls. Its caller takes it through each phase, and decides
 * which completions come and when its virtual clock moves. The explorer is built on this. The tasks
 * that were waiting before are parked meanwhile, so that every run begins with an empty loop.
 * The library's real timers are like I/O: they stay on their clock, and wait until it is over.
 */
#ifndef MICROTASK_STEERING_H
#define MICROTASK_STEERING_H

#include "state.h"

/* Both are [-0, +0, m]. The loop must be between two turns. */
INTERNAL void steering_begin(lua_State *L, Runtime *rt);
INTERNAL void steering_end(lua_State *L, Runtime *rt);

/* [-0, +0, m] Drops the timers, immediates and frames that are not parked, and sets the clock. */
INTERNAL void steering_restart(lua_State *L, Runtime *rt, double now);

/* Moves the virtual time to `now`. */
INTERNAL void steering_jump(Runtime *rt, double now);

/* Has a completion that is waiting run in the current phase. */
INTERNAL void steering_add_to_batch(Runtime *rt, Task *task);

/* [-0, +0, e] Goes on to the next phase that has a task, or to the I/O phase if that is first. */
INTERNAL void steering_advance(lua_State *L, Runtime *rt);

/* When a task is next due: -HUGE_VAL for now, HUGE_VAL for never. */
INTERNAL double steering_next_due(const Runtime *rt);

/* Whether a task that is not parked keeps the loop alive. */
INTERNAL bool steering_is_alive(const Runtime *rt);

/* The sum of the delays of the timers that are due, which tells a heartbeat from a rare timer. */
INTERNAL double steering_sum_due_delays(const Runtime *rt);

/* The first deadline among the timers that were made up to that serial number, or HUGE_VAL. */
INTERNAL double steering_first_deadline(const Runtime *rt, uint64_t serial);

#endif
