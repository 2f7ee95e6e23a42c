/* A first-in, first-out list of Lua values, which are in a table from `first` up to `end`. */
#ifndef MICROTASK_FIFO_H
#define MICROTASK_FIFO_H

#include "prelude.h"

typedef struct Fifo {
  lua_Integer first, end;
} Fifo;

#define FIFO_EMPTY ((Fifo){1, 1})

HOT lua_Integer fifo_size(const Fifo *fifo) {
  return fifo->end - fifo->first;
}

/* [-1, +0, m] Runs no finalizer. */
HOT void fifo_push(lua_State *L, Fifo *fifo, int table) {
  lua_rawseti(L, table, fifo->end);
  fifo->end++;
}

/* [-1, +0, m] Puts a value ahead of all the others. */
static inline void fifo_push_front(lua_State *L, Fifo *fifo, int table) {
  lua_rawseti(L, table, fifo->first - 1);
  fifo->first--;
}

/* [-0, +1, -] There must be a value. Starting again from 1 keeps a short list in the array part. */
HOT void fifo_pop(lua_State *L, Fifo *fifo, Index table) {
  lua_rawgeti(L, table, fifo->first);
  lua_pushnil(L);
  lua_rawseti(L, table, fifo->first);
  if (++fifo->first == fifo->end) *fifo = FIFO_EMPTY;
}

#endif
