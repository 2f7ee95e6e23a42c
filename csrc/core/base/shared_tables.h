/* The tables that the runtime keeps for all realms. */
#ifndef MICROTASK_SHARED_TABLES_H
#define MICROTASK_SHARED_TABLES_H

#include "runtime.h"

/*
 * [-2, +0, m] Stores the key and the value on top. All realms share such a table, so its growth
 * counts against no memory limit.
 */
INTERNAL void set_in_root_table(lua_State *L, const Runtime *rt, Root table);

/* [-0, +1, -] Pushes what the table holds for a key, and returns its type. */
INTERNAL int push_from_root_table(lua_State *L, const Runtime *rt, Root table, Index key);

/* [-0, +0, m] Runs no finalizer. */
INTERNAL void add_to_root_set(lua_State *L, const Runtime *rt, Root set, Index value);

#endif
