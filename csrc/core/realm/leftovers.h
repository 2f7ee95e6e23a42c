/* What a closed realm has left with others: its reactions on their promises, and their permits. */
#ifndef MICROTASK_LEFTOVERS_H
#define MICROTASK_LEFTOVERS_H

#include "../context/realm_record.h"

/* How long the calls of a closed realm, and its visitors, may take to unwind. */
#define UNWIND_LIMIT_MS 1000

/* The last stage of closing the realm that is its argument. It may be run again. */
INTERNAL int leftovers_release(lua_State *L);

#endif
