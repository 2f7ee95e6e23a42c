#include "slot_map.h"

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

void slot_map_append_to(lua_State *L, const SlotMap *map, Index table, Index list, int *count) {
  for (int place = 1; place <= map->used; place++) {
    if (lua_rawgeti(L, table, place) == LUA_TUSERDATA)
      lua_rawseti(L, list, ++*count);
    else
      lua_pop(L, 1);
  }
}
