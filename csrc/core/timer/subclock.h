/*
 * A subclock is what `Clock.new` makes: a clock that runs at a multiple of its parent, which is the
 * program's clock or another subclock. It keeps its timers in its own heap, in its own time.
 *
 * The parent knows only of its alarm: one task in the parent's heap, which is due when the first of
 * those timers is. So a new rate moves just that task, and the loop, which looks only at the
 * program's heap, needs to know nothing of rates. A subclock that is paused or has no timers sets
 * no alarm, and costs a turn nothing.
 *
 * What keeps a task alive follows the same tree. A subclock's slot map holds what is in its heap,
 * and an alarm is held as its subclock. So the timers of one that runs will fire even if it is
 * dropped, and one that is paused is collected with them. A timer that has left the heap to be run
 * is in the runtime's map, like any other task.
 */
#ifndef MICROTASK_SUBCLOCK_H
#define MICROTASK_SUBCLOCK_H

#include "clock.h"

/* [-1, +1, v] Replaces a parent, or nil for the program's clock, with a new subclock. */
INTERNAL void subclock_new(lua_State *L, Runtime *rt, double rate);

/* It also takes the program's clock. */
INTERNAL double subclock_now(Clock *clock);

/* Its time for the current frame, which is the same for each of the frame's callbacks. */
INTERNAL double subclock_frame_time(const Runtime *rt, Clock *clock);

/* When its parent's time will be such that it shows `time`. It must be running. */
INTERNAL double subclock_time_in_parent(const Clock *clock, double time);

/* Whether it stands still, by its own rate or by that of a clock above it. */
INTERNAL bool subclock_is_paused(const Clock *clock);

/* [-0, +0, m] */
INTERNAL void subclock_set_rate(lua_State *L, Runtime *rt, Index clock, double rate);

/* [-0, +0, m] The timers that this makes due wait in `overdue` for the next turn. */
INTERNAL void subclock_advance(lua_State *L, Runtime *rt, Index clock, double ms);

/* [-0, +0, m] Makes room for `subclock_add`. It may run a finalizer, so read the timer afterwards.
 */
INTERNAL void subclock_reserve(lua_State *L, Runtime *rt, Index timer);

/* [-0, +0, -] Puts a timer, which has its deadline and is in no list or map, into its heap. */
INTERNAL void subclock_add(lua_State *L, Runtime *rt, Index timer);

/* [-0, +0, -] The reverse. */
INTERNAL void subclock_remove(lua_State *L, Runtime *rt, Index timer);

/* [-0, +0, m] Moves a timer from its heap to the end of a list. Runs no finalizer. */
INTERNAL void subclock_take(lua_State *L, Runtime *rt, Index timer, Task *list);

/* [-0, +0, -] The reverse, after `subclock_reserve`. */
INTERNAL void subclock_put_back(lua_State *L, Runtime *rt, Index timer);

/* Counts timers in its heap that keep the loop alive, which they do only while it runs. */
INTERNAL void subclock_count_references(Runtime *rt, Clock *clock, lua_Integer change);

/* [-0, +0, m] As `clock_collect_due`, for the program's clock and all that run below it. */
INTERNAL void subclocks_collect_due(lua_State *L, Runtime *rt, double now, Task *list);

/* [-0, +0, m] Appends the timers in every subclock's heap to a list. Runs no finalizer. */
INTERNAL void subclocks_list_timers(lua_State *L, const Runtime *rt, Index list);

/* [-0, +0, -] Notes the time and the rate of each, for `subclocks_rewind`. */
INTERNAL void subclocks_save(lua_State *L, const Runtime *rt);

/*
 * [-0, +0, -] Has each go on from what was noted, or if it is newer from where it stands, now that
 * the program's time has been set. Their heaps must be empty.
 */
INTERNAL void subclocks_rewind(lua_State *L, const Runtime *rt);

static inline bool is_in_subclock(const Task *task) {
  return task->has_subclock && task->state == TASK_IN_HEAP;
}

static inline bool task_is_paused(const Task *task) {
  return is_in_subclock(task) && subclock_is_paused(task->clock);
}

#endif
