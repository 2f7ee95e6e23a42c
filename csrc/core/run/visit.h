/*
 * A *visit* is a direct call of a realm's function from outside that realm. As in a realm call, the
 * realm has its whole time limit, and a stop is raised to the caller. But a visit may yield, and no
 * checkpoint follows it.
 */
#ifndef MICROTASK_VISIT_H
#define MICROTASK_VISIT_H

#include "state.h"

/* [-0, +1, m] `realm:bind`. */
INTERNAL void visit_push_bound(lua_State *L, Runtime *rt, Index realm, Index callable);

/* [-0, +1, m] Pushes the callable, bound to its own realm if it has one. */
INTERNAL void visit_push_in_own_realm(lua_State *L, Runtime *rt, Index callable);

/*
 * [-0, +1, m] The same for a function that stops or closes something, and so must run even once its
 * realm has closed. It then runs as for `visit_call_timed`.
 */
INTERNAL void visit_push_clean_up(lua_State *L, Runtime *rt, Index callable);

/*
 * The rest of a C function whose stack holds an owner, a callable and its arguments. It calls that
 * in the current realm, but under the time limit of the owner's, whose bound functions it may call
 * even after the close. May yield, unless there is a limit or the realm has closed.
 */
INTERNAL int visit_call_timed(lua_State *L, Runtime *rt);

#endif
