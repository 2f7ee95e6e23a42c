/* A slot map keeps userdata alive in a table, and adds or removes one in constant time. */
#ifndef MICROTASK_SLOT_MAP_H
#define MICROTASK_SLOT_MAP_H

#include "prelude.h"

/* Places 1 to `used` hold a value, or else the number of the next free place (0 for none). */
typedef struct SlotMap {
  int count, used, first_free;
} SlotMap;

/* [-0, +0, m] Returns the value's place, which is never 0. Runs no finalizer. */
INTERNAL int slot_map_add(lua_State *L, SlotMap *map, Index table, Index value);

/* [-0, +0, -] */
INTERNAL void slot_map_remove(lua_State *L, SlotMap *map, Index table, int place);

/* [-0, +0, m] If the slot map is empty after having been large, gives its owner a new table. */
INTERNAL void slot_map_trim(lua_State *L, SlotMap *map, Index owner, int slot);

/* [-0, +0, m] Appends the values to a list that has `count` items. Runs no finalizer. */
INTERNAL void slot_map_append_to(lua_State *L, const SlotMap *map, Index table, Index list,
                                 int *count);

#endif
