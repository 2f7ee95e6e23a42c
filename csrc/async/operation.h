/* Operations: promises of work, such as a timer or a read, that cancellation can really stop. */
#ifndef MICROTASK_OPERATION_H
#define MICROTASK_OPERATION_H

#include "../timer/timers.h"
#include "member.h"

/* What stops the work: a task or a function. */
enum { OPERATION_STOP = SLOT(3, ONLY(KIND_OPERATION)) };

/* [-0, +1, m] Pushes an operation's promise, and says whether to start the work. */
INTERNAL bool operation_begin(lua_State *L, Runtime *rt);

/* [-0, +1, e] `cancellable`. */
INTERNAL void operation_start(lua_State *L, Runtime *rt, Index start);

/* [-0, +0, e] */
INTERNAL void operation_stop(lua_State *L, Runtime *rt, Index operation, Index failure);

/* [-0, +1, m] Pushes a cancellable promise that a new task fulfils. */
INTERNAL void operation_start_task(lua_State *L, Runtime *rt, TaskKind kind, double delay);

#endif
