/* Tasks: making, scheduling, cancelling and running timers, immediates, frames and ticks. */
#ifndef MICROTASK_TASK_H
#define MICROTASK_TASK_H

#include "timers.h"

/* [-0, +0, m] */
INTERNAL void tasks_open(lua_State *L, Runtime *rt);

/* [-n, +1, m] Schedules a call of `callback` with the `n` values on top, and pushes the task. */
INTERNAL Task *task_start(lua_State *L, Runtime *rt, TaskKind kind, double delay, Index callback,
                          int n);

/* [-0, +1, m] Pushes a timer that calls `action` with `subject`, in no realm or scope. */
INTERNAL void task_start_own_timer(lua_State *L, Runtime *rt, double delay, lua_CFunction action,
                                   Index subject);

/* [-0, +1, m] The same, in the current context. */
INTERNAL void task_start_deadline(lua_State *L, Runtime *rt, double delay, lua_CFunction action,
                                  Index subject);

/* [-0, +1, m] Pushes a new task that will fulfil the promise. */
INTERNAL void task_start_fulfilling(lua_State *L, Runtime *rt, TaskKind kind, double delay,
                                    Index promise);

/* [-0, +0, m] Has a timer count its delay from now, unless it was cancelled. */
INTERNAL void task_refresh(lua_State *L, Runtime *rt, Index task);

/* [-0, +0, m] Only a tracer can make it run a finalizer. */
INTERNAL void task_cancel(lua_State *L, Runtime *rt, Index task);

INTERNAL void task_set_ref(Timers *timers, Task *task, bool has_ref);

/* [-0, +1, -] Pushes a task that is waiting. */
INTERNAL void task_push(lua_State *L, const Runtime *rt, const Task *task);

/*
 * [-0, +?, m] Takes the task on top of the stack off its list, and runs it in its context, which
 * stays the current one. Returns false if it has failed, and left its error on top.
 */
INTERNAL bool task_run(lua_State *L, Runtime *rt, Index task, double now);

/* [-0, +1, m] The "file:line" that made a task, or else that of its callback, or else nil. */
INTERNAL void task_push_site(lua_State *L, Runtime *rt, Index task);

/* [-0, +1, m] The same, but the callback's comes first. */
INTERNAL void task_push_source(lua_State *L, Runtime *rt, Index task);

/* [-0, +0, m] Tells the tracer, if there is one. */
INTERNAL void task_observe(lua_State *L, Runtime *rt, const char *step, Index task);

/* [-0, +0, m] Cancels the waiting ticks of a realm, or with NULL of every realm. */
INTERNAL void tasks_drop_ticks(lua_State *L, Runtime *rt, const Realm *realm);

/* [-0, +0, m] Gives back the memory of tasks that no longer wait. */
INTERNAL void tasks_trim(lua_State *L, Runtime *rt);

#endif
