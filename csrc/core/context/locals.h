/* The values of AsyncLocals: a table in the context, which is copied to change one. */
#ifndef MICROTASK_LOCALS_H
#define MICROTASK_LOCALS_H

#include "context.h"

/* [-0, +0, m] Gives the AsyncLocal at `local` a value in the current context. */
INTERNAL void context_set_local(lua_State *L, Runtime *rt, Index local, Index value);

/* [-0, +(0|1), -] Pushes the AsyncLocal's current value, if it has been given one. */
INTERNAL bool context_push_local(lua_State *L, Runtime *rt, Index local);

#endif
