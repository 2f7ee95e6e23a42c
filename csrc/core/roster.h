/* A roster keeps Lua values alive in a table, and adds or removes one in constant time. */
#ifndef MICROTASK_ROSTER_H
#define MICROTASK_ROSTER_H

#include "prelude.h"

/* Places 1 to `used` hold a value, or else the number of the next free place (0 for none). */
typedef struct Roster {
  int count, used, first_free;
} Roster;

/* [-0, +0, m] Returns the value's place, which is never 0. Runs no finalizer. */
INTERNAL int roster_add(lua_State *L, Roster *roster, Index table, Index value);

/* [-0, +0, -] */
INTERNAL void roster_remove(lua_State *L, Roster *roster, Index table, int place);

/* Whether the roster is empty and its table is worth replacing with a new one. */
INTERNAL bool roster_is_oversized(const Roster *roster);

/* [-0, +1, m] Pushes a list of the roster's values, which must be Members, oldest first. */
INTERNAL void roster_push_members(lua_State *L, const Roster *roster, Index table);

#endif
