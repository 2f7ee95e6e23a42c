/*
 * Putting the core together. Calls run down the layers, except for a few upcalls: events that a
 * layer declares in its `state.h`, for one above it to hear. Each is given its listener here. Those
 * of `base/` are about memory, and get theirs with the first limit, in `realm/memory_alarm.c`.
 */
#ifndef MICROTASK_CORE_H
#define MICROTASK_CORE_H

#include "state.h"

/* [-0, +0, m] Makes a runtime of `size` bytes, with its main realm and default queue. */
INTERNAL Runtime *core_open(lua_State *L, size_t size, BatchEnded batch_ended);

/*
 * [-0, +0, m] The runtime hears of each collection from a finalizer, which arranges the next. One
 * that falls due at the limit of the stack or of memory fails, so each turn looks for that.
 */
INTERNAL void core_keep_watching_collector(lua_State *L, Runtime *rt);

#endif
