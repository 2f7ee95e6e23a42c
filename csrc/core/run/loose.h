/*
 * A scope keeps its suspended calls, so that cancelling can unwind them. The command's own scope
 * lasts as long as the process, so there the calls that nothing can resume would add up.
 *
 * From time to time, therefore, each of its calls whose unwinding no program could notice becomes
 * *loose*: it leaves the scope for a weak set, and the collector frees it unless something could
 * still resume it. So does its place in the line of a channel or a semaphore. It is enrolled again
 * when it next awaits, when something waits for it, and when the scope is cancelled or ends. An
 * await pays nothing for this.
 */
#ifndef MICROTASK_LOOSE_H
#define MICROTASK_LOOSE_H

#include "state.h"

/* [-0, +0, m] Loosens what it can. It may run a finalizer. */
INTERNAL void loose_search(lua_State *L, Runtime *rt);

/* [-0, +0, m] The same, once in each collection. */
INTERNAL void loose_after_collection(lua_State *L, Runtime *rt);

/* [-0, +0, m] The upcall `promise_wanted`. Runs no finalizer. */
INTERNAL void loose_tighten(lua_State *L, Runtime *rt, Index promise);

#endif
