#include "fifo.h"

#define LARGE 256

void fifo_push(lua_State *L, Fifo *fifo, Index table) {
  lua_rawseti(L, table, fifo->end);
  if (++fifo->end > LARGE) fifo->is_large = true;
}

void fifo_reserve(lua_State *L, const Fifo *fifo, Index table) {
  lua_pushboolean(L, false);
  lua_rawseti(L, table, fifo->end);
}

/* [-0, +1, -] */
static void take_slot(lua_State *L, Index table, lua_Integer key) {
  lua_rawgeti(L, table, key);
  lua_pushboolean(L, false);
  lua_rawseti(L, table, key);
}

void fifo_pop(lua_State *L, Fifo *fifo, Index table) {
  take_slot(L, table, fifo->first++);
  lua_Integer size = fifo_size(fifo);
  if (fifo->first - 1 <= 2 * size) return;
  for (lua_Integer offset = 0; offset < size; offset++) {
    take_slot(L, table, fifo->first + offset);
    lua_rawseti(L, table, 1 + offset);
  }
  fifo->first = 1;
  fifo->end = 1 + size;
}

void fifo_trim(lua_State *L, Fifo *fifo, Index owner, int slot) {
  if (!fifo_is_wasteful(fifo) || !try_to_push_list(L, 0)) return;
  /* A finalizer may have added a value in the meantime. */
  if (fifo_size(fifo) > 0) {
    lua_pop(L, 1);
    return;
  }
  lua_setiuservalue(L, owner, slot);
  *fifo = FIFO_EMPTY;
}
