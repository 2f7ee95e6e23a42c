/* Tasks: scheduling, cancelling and running timers, immediates, frames and ticks. */
#ifndef MICROTASK_TASK_H
#define MICROTASK_TASK_H

#include "task_map.h"

/* [-0, +0, m] */
INTERNAL void tasks_open(lua_State *L, Runtime *rt, TaskCounted task_counted);

/* [-0, +0, m] Has an idle task wait for its turn, unless its realm is closed. */
INTERNAL void task_schedule(lua_State *L, Runtime *rt, Index index, Task *task);

/* [-0, +0, m] Has a timer count its delay from now, unless it was cancelled. */
INTERNAL void task_refresh(lua_State *L, Runtime *rt, Index task);

/* [-0, +0, m] Only a tracer can make it run a finalizer. */
INTERNAL void task_cancel(lua_State *L, Runtime *rt, Index task);

INTERNAL void task_set_ref(Runtime *rt, Task *task, bool has_ref);

/*
 * [-0, +?, m] Takes the task on top of the stack off its list, and runs it in its context, which
 * stays the current one. `now` is on the program's clock. Returns false if it has failed, and left
 * its error on top.
 */
INTERNAL bool task_run(lua_State *L, Runtime *rt, Index task, double now, bool offers_head_start);

/* [-0, +0, m] Cancels the waiting ticks of a realm, or with NULL of every realm. */
INTERNAL void tasks_drop_ticks(lua_State *L, Runtime *rt, const Realm *realm);

/* [-0, +0, m] Gives back the memory of tasks that no longer wait. */
INTERNAL void tasks_trim(lua_State *L, Runtime *rt);

/* Moves the waiting tasks of a kind that has no clock to the end of a list. */
static inline void tasks_take(Runtime *rt, TaskKind kind, Task *list) {
  list_move(list_of(edit_timer_state(rt), kind), list);
}

#endif
