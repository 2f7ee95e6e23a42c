/* `timeout`: one scope, one timer and one call. */
#ifndef MICROTASK_TIMEOUT_H
#define MICROTASK_TIMEOUT_H

#include "../base/runtime.h"

/* The rest of a C function whose stack holds the milliseconds, a callable and its arguments. May
 * yield. */
INTERNAL int timeout_start(lua_State *L, Runtime *rt, double ms);

#endif
