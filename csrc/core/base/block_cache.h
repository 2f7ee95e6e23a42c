/*
 * Keeps the small blocks that Lua frees, for its next objects. The collector frees thousands at
 * once and the program then makes as many again, which is far more than `malloc` keeps at hand.
 */
#ifndef MICROTASK_BLOCK_CACHE_H
#define MICROTASK_BLOCK_CACHE_H

#include "prelude.h"

/* [-0, +0, m] Puts the cache in front of the state's allocator, until the state closes.
 * Only one state of a process can have it. */
INTERNAL void block_cache_install(lua_State *L);

#endif
