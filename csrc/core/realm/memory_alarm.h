/*
 * Giving a realm a memory limit, and noticing when it may have passed it. Three things raise the
 * alarm that `memory_limit.h` answers: too much has survived a cycle that the collector ran by
 * itself, the count is past the limit by half the heap, or the state's allocator has run out.
 */
#ifndef MICROTASK_MEMORY_ALARM_H
#define MICROTASK_MEMORY_ALARM_H

#include "memory_limit.h"

/*
 * [-1, +0, e] Gives a new realm a limit, and calls the function on top at its expense, to make what
 * it starts with. If that is past the limit already, raises a MemoryError.
 */
INTERNAL void memory_start_realm(lua_State *L, Runtime *rt, Index realm, double limit_bytes);

/* [-0, +0, -] Hears that the current realm has changed, in a state that has a ledger. */
INTERNAL void memory_follow_context(lua_State *L, Runtime *rt);

/* [-0, +0, m] Called once in each collection, in a state that has a ledger. */
INTERNAL void memory_after_collection(lua_State *L, Runtime *rt);

/* [-0, +0, m] Begins to hear of whole cycles again, if the finalizer that does so has failed. */
INTERNAL void memory_keep_watching_cycles(lua_State *L, Runtime *rt);

#endif
