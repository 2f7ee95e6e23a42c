/* `timeout`: one scope, one timer and one call. */
#ifndef MICROTASK_TIMEOUT_H
#define MICROTASK_TIMEOUT_H

#include "../timer/state.h"

/*
 * The rest of a C function whose stack holds the milliseconds, a callable and its arguments. `kind`
 * is that of the deadline's timer. May yield.
 */
INTERNAL int timeout_start(lua_State *L, Runtime *rt, TaskKind kind, double ms);

/*
 * The same with no milliseconds, for a driver. If the call never suspends, its scope ends at once
 * and not in a job, which spares a server a checkpoint for each request.
 */
INTERNAL int timeout_start_endless(lua_State *L, Runtime *rt, bool ends_task);

#endif
