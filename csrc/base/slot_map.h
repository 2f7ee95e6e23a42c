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

/* [-0, +0, m] If the roster is empty after having been large, gives its owner a new table. */
INTERNAL void roster_trim(lua_State *L, Roster *roster, Index owner, int slot);

/* [-0, +1, m] Pushes a list of the roster's values, which must be Members, oldest first. */
INTERNAL void roster_push_members(lua_State *L, const Roster *roster, Index table);

/* [-1, +1, m] Replaces a list of Members with one that has the oldest first. */
INTERNAL void sort_members(lua_State *L, int count);

#endif
