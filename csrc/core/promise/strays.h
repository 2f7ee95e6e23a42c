/*
 * A *stray* is a realm's reaction on a promise that is not that realm's. The promise may outlive
 * the realm, and would keep all of it in memory for a job that will only be skipped. So each realm
 * lists its strays weakly, and `realm/leftovers.c` takes them off their promises as it closes.
 */
#ifndef MICROTASK_STRAYS_H
#define MICROTASK_STRAYS_H

#include "node.h"

/*
 * [-0, +0, m] For a node that needs routing, and is about to wait on a pending promise. Returns
 * false if it need not, since its job would be skipped. Runs no finalizer.
 */
INTERNAL bool strays_note(lua_State *L, Runtime *rt, Index promise, Index reaction);

/* [-0, +0, m] Whether the job of a reaction will be skipped, however its promise settles. */
INTERNAL bool reaction_is_futile(lua_State *L, Runtime *rt, Index reaction);

/* [-0, +0, m] If one of a reaction's two handlers is a closed realm's, lets go of that one. */
INTERNAL void reaction_drop_closed_handler(lua_State *L, Runtime *rt, Index reaction);

#endif
