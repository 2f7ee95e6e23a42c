#include "slot_map.h"

void slot_map_trim(lua_State *L, SlotMap *map, Index owner, int slot) {
  if (!try_to_push_list(L, 0)) return;
  if (map->count > 0) {
    lua_pop(L, 1);
    return;
  }
  lua_setiuservalue(L, owner, slot);
  *map = (SlotMap){0};
}

void slot_map_append_to(lua_State *L, const SlotMap *map, Index table, Index list, int *count) {
  int final_count = *count + map->count;
  for (int place = 1; *count < final_count; place++) {
    if (lua_rawgeti(L, table, place) == LUA_TUSERDATA)
      lua_rawseti(L, list, ++*count);
    else
      lua_pop(L, 1);
  }
}
