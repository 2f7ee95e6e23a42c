/*
 * A list of listeners. Adding or removing one takes constant time, and does not disturb a round of
 * calls that is in progress.
 */
#ifndef MICROTASK_LISTENERS_H
#define MICROTASK_LISTENERS_H

#include "state.h"

/* [-0, +1, m] Pushes an empty list. */
INTERNAL void listeners_new(lua_State *L);

/* [-0, +1, m] Adds a listener, and pushes its entry. One function can have several entries. */
INTERNAL void listeners_add(lua_State *L, Index list, Index listener);

/* [-0, +0, -] Does nothing if the entry was removed before. Either index may be an upvalue's. */
INTERNAL void listeners_remove(lua_State *L, int list, int entry);

/* [-0, +0, -] */
INTERNAL bool listeners_are_none(lua_State *L, Index list);

/* [-1, +1, m] Replaces a list with an array of its functions, which will never change. */
INTERNAL void listeners_to_array(lua_State *L);

#endif
