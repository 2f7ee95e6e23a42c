/* The pieces of something that has not yet arrived whole, and the errors of a lack of memory. */
#include "wire.h"

#define PILE_MEMORY 1

/* Lua takes these very words, with no position, for its own memory error. */
int raise_no_memory(lua_State *L) {
  lua_pushliteral(L, "not enough memory");
  return lua_error(L);
}

int raise_failure(lua_State *L, const char *message) {
  return errno == ENOMEM ? raise_no_memory(L) : luaL_error(L, "%s", message);
}

void pile_add(lua_State *L, int holder, Pile *pile, Span piece) {
  if (piece.size == 0) return;
  if (pile->capacity - pile->size < piece.size) {
    size_t capacity = 2 * pile->size + piece.size;
    char *bytes = lua_newuserdatauv(L, capacity, 0);
    if (pile->size > 0) memcpy(bytes, pile->bytes, pile->size);
    lua_setiuservalue(L, holder, PILE_MEMORY);
    pile->bytes = bytes;
    pile->capacity = capacity;
  }
  memcpy(pile->bytes + pile->size, piece.at, piece.size);
  pile->size += piece.size;
}

void pile_clear(lua_State *L, int holder, Pile *pile) {
  *pile = (Pile){0};
  lua_pushnil(L);
  lua_setiuservalue(L, holder, PILE_MEMORY);
}
