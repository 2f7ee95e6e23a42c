#include "slot_map.h"

#include <stdlib.h>

#include "../promise/node.h"

int roster_add(lua_State *L, Roster *roster, Index table, Index value) {
  int place = roster->first_free;
  if (place != 0) {
    lua_rawgeti(L, table, place);
    roster->first_free = (int)lua_tointeger(L, -1);
    lua_pop(L, 1);
  }
  lua_pushvalue(L, value);
  lua_rawseti(L, table, place != 0 ? place : roster->used + 1);
  roster->count++;
  return place != 0 ? place : ++roster->used;
}

void roster_remove(lua_State *L, Roster *roster, Index table, int place) {
  lua_pushinteger(L, roster->first_free);
  lua_rawseti(L, table, place);
  roster->first_free = place;
  roster->count--;
}

void roster_trim(lua_State *L, Roster *roster, Index owner, int slot) {
  enum { SMALL = 256 };
  if (roster->count > 0 || roster->used <= SMALL) return;
  lua_newtable(L);
  if (roster->count > 0) {
    lua_pop(L, 1);
    return;
  }
  lua_setiuservalue(L, owner, slot);
  *roster = (Roster){0};
}

typedef struct Seniority {
  uint64_t serial;
  int position;
} Seniority;

static int compare_seniority(const void *left, const void *right) {
  uint64_t a = ((const Seniority *)left)->serial;
  uint64_t b = ((const Seniority *)right)->serial;
  return (a > b) - (a < b);
}

/* [-0, +1, m] Copies the values first, because the allocations of a sort may change the roster. */
static int push_occupants(lua_State *L, const Roster *roster, Index table) {
  lua_createtable(L, roster->count, 0);
  int count = 0;
  for (int place = 1; place <= roster->used; place++) {
    if (lua_rawgeti(L, table, place) == LUA_TUSERDATA)
      lua_rawseti(L, -2, ++count);
    else
      lua_pop(L, 1);
  }
  return count;
}

void roster_push_members(lua_State *L, const Roster *roster, Index table) {
  sort_members(L, push_occupants(L, roster, table));
}

void sort_members(lua_State *L, int count) {
  if (count < 2) return;
  Index unsorted = lua_gettop(L);
  Seniority *order = lua_newuserdatauv(L, (size_t)count * sizeof *order, 0);
  for (int i = 0; i < count; i++) {
    lua_rawgeti(L, unsorted, i + 1);
    order[i] = (Seniority){((Member *)lua_touserdata(L, -1))->serial, i + 1};
    lua_pop(L, 1);
  }
  qsort(order, (size_t)count, sizeof *order, compare_seniority);
  lua_createtable(L, count, 0);
  for (int i = 0; i < count; i++) {
    lua_rawgeti(L, unsorted, order[i].position);
    lua_rawseti(L, -2, i + 1);
  }
  lua_replace(L, unsorted);
  lua_settop(L, unsorted);
}
