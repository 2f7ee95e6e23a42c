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

#endif
