/* Input as it arrives: a string and an offset, and the pieces of something that is not yet whole.
 */
#include "wire.h"

#define PILE_MEMORY 1

Span check_input(lua_State *L, int argument) {
  Span input = check_span(L, argument);
  lua_Unsigned offset = (lua_Unsigned)luaL_checkinteger(L, argument + 1);
  luaL_argcheck(L, offset <= input.size, argument + 1, "it is outside the input");
  return (Span){input.at + offset, input.size - offset};
}

/* Lua takes these very words, with no position, for its own memory error. */
int raise_no_memory(lua_State *L) {
  lua_pushliteral(L, "not enough memory");
  return lua_error(L);
}

int raise_failure(lua_State *L, const char *message) {
  return errno == ENOMEM ? raise_no_memory(L) : luaL_error(L, "%s", message);
}

int read_unless_cut_short(lua_State *L, void *object, bool *is_reading,
                          int (*read)(lua_State *L, void *object, Span input)) {
  Span input = check_input(L, 2);
  if (*is_reading) return raise_no_memory(L);
  *is_reading = true;
  int count = read(L, object, input);
  *is_reading = false;
  return count;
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
