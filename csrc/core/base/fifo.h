/*
 * A first-in, first-out list of Lua values, which are in a table from `first` up to `end`.
 *
 * The table must stay an array. In its hash part, a steady length that is a power of two would make
 * Lua rehash on every push. So a used slot is left false, not nil, and the values slide back to the
 * start once they have moved further than there are of them.
 */
#ifndef MICROTASK_FIFO_H
#define MICROTASK_FIFO_H

#include "prelude.h"

typedef struct Fifo {
  lua_Integer first, end;
  bool is_large; /* its table has grown enough to be worth replacing */
} Fifo;

#define FIFO_EMPTY ((Fifo){1, 1, false})

/* [-1, +0, m] `table` is an absolute index. Runs no finalizer. */
INTERNAL void fifo_push(lua_State *L, Fifo *fifo, Index table);

/* [-0, +0, m] Makes sure that the next push needs no memory. Runs no finalizer. */
INTERNAL void fifo_reserve(lua_State *L, const Fifo *fifo, Index table);

/* [-0, +1, -] There must be a value. */
INTERNAL void fifo_pop(lua_State *L, Fifo *fifo, Index table);

/* [-0, +0, -] If the list is empty after having been long, gives its owner a new table. */
INTERNAL void fifo_trim(lua_State *L, Fifo *fifo, Index owner, int slot);

HOT lua_Integer fifo_size(const Fifo *fifo) {
  return fifo->end - fifo->first;
}

HOT bool fifo_is_wasteful(const Fifo *fifo) {
  return fifo->is_large && fifo_size(fifo) == 0;
}

#endif
