/* Making tasks. A timer is on its context's clock, but a real one takes no context. */
#ifndef MICROTASK_TASK_START_H
#define MICROTASK_TASK_START_H

#include "state.h"

/* [-n, +1, m] Schedules a call of `callback` with the `n` values on top, and pushes the task. */
INTERNAL Task *task_start(lua_State *L, Runtime *rt, TaskKind kind, double delay, Index callback,
                          int n);

/* [-0, +1, m] Pushes a timer that calls `action` with `subject`, in the default context. */
INTERNAL void task_start_own_timer(lua_State *L, Runtime *rt, double delay, lua_CFunction action,
                                   Index subject);

/* [-0, +1, m] The same for either kind of timeout. The program's is in the current context. */
INTERNAL void task_start_deadline(lua_State *L, Runtime *rt, TaskKind kind, double delay,
                                  lua_CFunction action, Index subject);

/* [-0, +1, m] Pushes a new task that will fulfil the promise. */
INTERNAL void task_start_fulfilling(lua_State *L, Runtime *rt, TaskKind kind, double delay,
                                    Index promise);

/* [-1, +1, m] Replaces a callback with an idle completion, which can be scheduled many times. */
INTERNAL Task *task_new_completion(lua_State *L, Runtime *rt);

/* [-0, +1, m] The same, but it runs in the current context, with one argument. */
INTERNAL Task *task_new_own_completion(lua_State *L, Runtime *rt, Index callback, Index argument);

#endif
