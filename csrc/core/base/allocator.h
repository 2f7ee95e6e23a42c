/*
 * The allocator of the states that are ours: the command's and the workers'. The collector frees
 * thousands of small blocks at once and the program then makes as many again, which `malloc` is
 * slow at. All the blocks of a page have one size, and a state has one thread, so small blocks need
 * no headers and no locks. Large ones come from the allocator that the state had.
 */
#ifndef MICROTASK_ALLOCATOR_H
#define MICROTASK_ALLOCATOR_H

#include "runtime.h"

/*
 * [-0, +0, -] Puts it in front of the state's allocator, until the state is closed. It does nothing
 * if it or the ledger is there already, if memory is short, or under AddressSanitizer, which must
 * see each block.
 */
INTERNAL void allocator_install(lua_State *L, const Runtime *rt);

#endif
