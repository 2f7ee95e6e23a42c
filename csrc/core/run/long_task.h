/* The event `longTask`, for the loop's tasks and for the checkpoints that are run outside it. */
#ifndef MICROTASK_LONG_TASK_H
#define MICROTASK_LONG_TASK_H

#include "../base/callback.h"
#include "blame.h"

/* [-0, +0, e] Counts a long task, tells the listeners, and forgets its stretches. */
INTERNAL void long_task_report(lua_State *L, Runtime *rt, double duration_ms);

/*
 * [-1, +(0|1), -] `run_below_top_level` for a checkpoint that is a task of its own, since neither
 * the loop nor another checkpoint is running it. Call it only under FEATURE_TIMED.
 */
INTERNAL bool long_task_run_checkpoint(lua_State *L, Runtime *rt, Body body, void *data);

/* The time of those that have been reported since the last call, so that it counts only once. */
static inline double long_task_take_reported_ms(Runtime *rt) {
  double ms = run_state(rt)->reported_ms;
  edit_run_state(rt)->reported_ms = 0;
  return ms;
}

static inline void set_long_task_ms(Runtime *rt, double ms) {
  edit_run_state(rt)->long_task_ms = ms;
}

#endif
