/* A ring buffer whose slots are a Lua table, so that the collector sees what it holds. */
#ifndef MICROTASK_RING_H
#define MICROTASK_RING_H

#include "prelude.h"

#define RING_MIN_CAPACITY 8

/*
 * Invariants: `capacity` is a power of two, `size <= capacity`, and `first < capacity`. A free slot
 * is never nil, so that Lua keeps the table an array.
 *
 * In a busy ring most slots are soon written again, so taking an item does not empty its slot. The
 * last `stale` free slots before `first` may hold such items until `ring_sweep`. All others are
 * false.
 */
typedef struct Ring {
  uint32_t first, size, capacity, stale;
} Ring;

/* [-0, +1, m] Empties `ring` and pushes a table for it. */
INTERNAL void ring_init(lua_State *L, Ring *ring);

/* [-0, +0, m] Doubles the ring. Runs no finalizer, so room that was checked stays free. */
INTERNAL void ring_grow(lua_State *L, Ring *ring, Index table);

/* [-0, +(0|1), m] If the ring is over twice too large, moves it to a new table and pushes that. */
INTERNAL bool ring_shrink(lua_State *L, Ring *ring, Index table);

/* [-0, +0, -] Empties the stale slots. */
INTERNAL void ring_sweep(lua_State *L, Ring *ring, Index table);

/* [-0, +0, -] */
INTERNAL void ring_clear(lua_State *L, Ring *ring, Index table);

/* The table key of the item that has `offset` items before it. */
HOT lua_Integer ring_key(const Ring *ring, uint32_t offset) {
  return (lua_Integer)((ring->first + offset) & (ring->capacity - 1)) + 1;
}

/* [-1, +0, -] There must be room. */
HOT void ring_push(lua_State *L, Ring *ring, int table) {
  INVARIANT(ring->size < ring->capacity);
  lua_rawseti(L, table, ring_key(ring, ring->size++));
}

/* Drops the oldest items. */
HOT void ring_skip(Ring *ring, uint32_t count) {
  INVARIANT(ring->size >= count);
  ring->first = (ring->first + count) & (ring->capacity - 1);
  ring->size -= count;
  ring->stale += count;
}

/* [-0, +1, -] Pushes the oldest item and returns its type. There must be one. */
HOT int ring_peek(lua_State *L, const Ring *ring, Index table) {
  INVARIANT(ring->size > 0);
  return lua_rawgeti(L, table, (lua_Integer)ring->first + 1);
}

#endif
