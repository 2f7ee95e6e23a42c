/* A slot map keeps userdata alive in a table, and adds or removes one in constant time. */
#ifndef MICROTASK_SLOT_MAP_H
#define MICROTASK_SLOT_MAP_H

#include "prelude.h"

/* Places 1 to `used` hold a value, or else the number of the next free place (0 for none). */
typedef struct SlotMap {
  int count, used, first_free;
} SlotMap;

/* [-0, +0, -] Gives the owner of a slot map that is empty a new table. */
INTERNAL void slot_map_trim(lua_State *L, SlotMap *map, Index owner, int slot);

/* [-0, +0, m] Appends the values to a list that has `count` items. Runs no finalizer. */
INTERNAL void slot_map_append_to(lua_State *L, const SlotMap *map, Index table, Index list,
                                 int *count);

/* [-0, +0, m] Adds to the table on top, and returns a place that is not 0. Runs no finalizer. */
HOT int slot_map_add(lua_State *L, SlotMap *map, Index value) {
  int place = map->first_free;
  if (place == 0) {
    lua_pushvalue(L, value);
    lua_rawseti(L, -2, map->used + 1);
    place = ++map->used;
  } else {
    lua_rawgeti(L, -1, place);
    map->first_free = (int)lua_tointeger(L, -1);
    lua_copy(L, value, -1);
    lua_rawseti(L, -2, place);
  }
  map->count++;
  return place;
}

/* [-0, +0, -] For the table at an absolute index, or with -1 for the one on top. */
HOT void slot_map_remove(lua_State *L, SlotMap *map, int table, int place) {
  lua_pushinteger(L, map->first_free);
  lua_rawseti(L, table < 0 ? table - 1 : table, place);
  map->first_free = place;
  map->count--;
}

/* Whether `slot_map_trim` would give anything back. */
HOT bool slot_map_is_wasteful(const SlotMap *map) {
  enum { SMALL = 256 };
  return map->count == 0 && map->used > SMALL;
}

#endif
