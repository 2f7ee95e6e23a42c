#include "slot_map.h"

#include <stdlib.h>

#include "../promise/node.h"

int slot_map_add(lua_State *L, SlotMap *map, Index table, Index value) {
  int place = map->first_free;
  if (place != 0) {
    lua_rawgeti(L, table, place);
    map->first_free = (int)lua_tointeger(L, -1);
    lua_pop(L, 1);
  }
  lua_pushvalue(L, value);
  lua_rawseti(L, table, place != 0 ? place : map->used + 1);
  map->count++;
  return place != 0 ? place : ++map->used;
}

void slot_map_remove(lua_State *L, SlotMap *map, Index table, int place) {
  lua_pushinteger(L, map->first_free);
  lua_rawseti(L, table, place);
  map->first_free = place;
  map->count--;
}

void slot_map_trim(lua_State *L, SlotMap *map, Index owner, int slot) {
  enum { SMALL = 256 };
  if (map->count > 0 || map->used <= SMALL) return;
  lua_newtable(L);
  if (map->count > 0) {
    lua_pop(L, 1);
    return;
  }
  lua_setiuservalue(L, owner, slot);
  *map = (SlotMap){0};
}

typedef struct Age {
  uint64_t serial;
  int position;
} Age;

static int compare_ages(const void *left, const void *right) {
  uint64_t a = ((const Age *)left)->serial;
  uint64_t b = ((const Age *)right)->serial;
  return (a > b) - (a < b);
}

/* [-0, +1, m] Copies the values first, because the allocations of a sort may change the slot map.
 */
static int push_occupants(lua_State *L, const SlotMap *map, Index table) {
  lua_createtable(L, map->count, 0);
  int count = 0;
  for (int place = 1; place <= map->used; place++) {
    if (lua_rawgeti(L, table, place) == LUA_TUSERDATA)
      lua_rawseti(L, -2, ++count);
    else
      lua_pop(L, 1);
  }
  return count;
}

void slot_map_push_members(lua_State *L, const SlotMap *map, Index table) {
  sort_members(L, push_occupants(L, map, table));
}

void sort_members(lua_State *L, int count) {
  if (count < 2) return;
  Index unsorted = lua_gettop(L);
  Age *order = lua_newuserdatauv(L, (size_t)count * sizeof *order, 0);
  for (int i = 0; i < count; i++) {
    lua_rawgeti(L, unsorted, i + 1);
    order[i] = (Age){((Member *)lua_touserdata(L, -1))->serial, i + 1};
    lua_pop(L, 1);
  }
  qsort(order, (size_t)count, sizeof *order, compare_ages);
  lua_createtable(L, count, 0);
  for (int i = 0; i < count; i++) {
    lua_rawgeti(L, unsorted, order[i].position);
    lua_rawseti(L, -2, i + 1);
  }
  lua_replace(L, unsorted);
  lua_settop(L, unsorted);
}
