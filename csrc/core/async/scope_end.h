/*
 * How a scope ends. Its promise is made a reaction of its result, which is usually the promise of
 * its first call, and so it runs as a job once that has settled. A cancelled scope then waits until
 * its last member has unwound. Any other passes the members that it still has to the scope around
 * it.
 */
#ifndef MICROTASK_SCOPE_END_H
#define MICROTASK_SCOPE_END_H

#include "scope.h"

/* [-0, +0, m] Has the scope end as the promise `result` does. */
INTERNAL void scope_finish(lua_State *L, Runtime *rt, Index scope, Index result);

/* [-0, +1, -] Pushes the reaction that `scope_finish` would attach: the scope's promise. */
INTERNAL void scope_push_ending(lua_State *L, Index scope);

/* [-0, +?, m] Runs a scope's promise as a job. */
INTERNAL void scope_run_ending(lua_State *L, Runtime *rt, Index promise);

#endif
