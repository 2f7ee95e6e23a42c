#include "ring.h"

#define RING_MAX_CAPACITY (UINT32_C(1) << 30)

static void clear_entries(lua_State *L, Index table, lua_Integer first, lua_Integer last) {
  for (lua_Integer key = first; key <= last; key++) {
    lua_pushboolean(L, false);
    lua_rawseti(L, table, key);
  }
}

void ring_init(lua_State *L, Ring *ring) {
  lua_createtable(L, RING_MIN_CAPACITY, 0);
  clear_entries(L, lua_gettop(L), 1, RING_MIN_CAPACITY);
  *ring = (Ring){.capacity = RING_MIN_CAPACITY};
}

void ring_sweep(lua_State *L, Ring *ring, Index table) {
  uint32_t room = ring->capacity - ring->size;
  for (uint32_t back = ring->stale < room ? ring->stale : room; back > 0; back--) {
    lua_pushboolean(L, false);
    lua_rawseti(L, table, ring_key(ring, ring->capacity - back));
  }
  ring->stale = 0;
}

void ring_grow(lua_State *L, Ring *ring, Index table) {
  if (ring->capacity == RING_MAX_CAPACITY) luaL_error(L, "too many waiting jobs");
  ring_sweep(L, ring, table);
  lua_Integer old = ring->capacity;
  clear_entries(L, table, old + 1, old * 2);
  lua_Integer wrapped = (lua_Integer)ring->first + ring->size - old;
  for (lua_Integer key = 1; key <= wrapped; key++) {
    lua_rawgeti(L, table, key);
    lua_rawseti(L, table, old + key);
  }
  clear_entries(L, table, 1, wrapped);
  ring->capacity *= 2;
}

bool ring_shrink(lua_State *L, Ring *ring, Index table) {
  uint32_t capacity = ring->capacity;
  while (capacity > RING_MIN_CAPACITY && capacity > 2 * ring->size) capacity /= 2;
  if (capacity == ring->capacity) return false;
  lua_createtable(L, (int)capacity, 0);
  for (uint32_t offset = 0; offset < ring->size; offset++) {
    lua_rawgeti(L, table, ring_key(ring, offset));
    lua_rawseti(L, -2, (lua_Integer)offset + 1);
  }
  clear_entries(L, lua_gettop(L), (lua_Integer)ring->size + 1, capacity);
  ring->first = ring->stale = 0;
  ring->capacity = capacity;
  return true;
}

void ring_clear(lua_State *L, Ring *ring, Index table) {
  ring_skip(ring, ring->size);
  ring_sweep(L, ring, table);
}
