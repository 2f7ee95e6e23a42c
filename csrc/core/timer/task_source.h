/* Where a task came from, for `inspect`, for long tasks and for the tracer. */
#ifndef MICROTASK_TASK_SOURCE_H
#define MICROTASK_TASK_SOURCE_H

#include "state.h"

/* [-0, +1, m] The "file:line" that made a task, or else that of its callback, or else nil. */
INTERNAL void task_push_site(lua_State *L, Runtime *rt, Index task);

/* [-0, +1, m] The same, but the callback's comes first. */
INTERNAL void task_push_source(lua_State *L, Runtime *rt, Index task);

/* [-0, +0, m] Tells the tracer, if there is one. */
INTERNAL void task_observe(lua_State *L, Runtime *rt, const char *step, Index task);

/*
 * Whether the tracer hears a task run. Of the library's timers it hears only a single one that the
 * loop has waited for, as it would hear I/O, because that explains what the program does next.
 */
static inline bool task_is_traced(const Task *task) {
  return !is_real_kind(task->kind) || (task->kind == TASK_REAL_TIMEOUT && task->has_ref);
}

/* [-0, +1, -] Pushes the context that a task was made in. */
INTERNAL void task_push_context(lua_State *L, const Runtime *rt, Index index);

#endif
