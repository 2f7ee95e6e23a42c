/* What the files of the HTTP rock's C module share. */
#ifndef MICROTASK_WIRE_H
#define MICROTASK_WIRE_H

#include <errno.h>
#include <stdint.h>

#include "../io/message/span.h"

#ifndef INTERNAL
#define INTERNAL extern
#endif

/* Bytes that have come in pieces. The memory is a user value of the object that holds them. */
typedef struct Pile {
  char *bytes;
  size_t size, capacity;
} Pile;

/* [-0, +0, m] For these two, `holder` is the index of that object, and the user value its first. */
INTERNAL void pile_add(lua_State *L, int holder, Pile *pile, Span piece);
INTERNAL void pile_clear(lua_State *L, int holder, Pile *pile);

/* [-0, +0, v] */
INTERNAL int raise_no_memory(lua_State *L);

/* [-0, +0, v] For a call of OpenSSL's, before which errno was 0. A lack of memory comes first. */
INTERNAL int raise_failure(lua_State *L, const char *message);

/* The parts of a request's target. The path is "/" if the target has only a host. */
INTERNAL Span find_authority(Span target);
INTERNAL Span find_path(Span target);

/* [-0, +1, m] Tells whether every escape was good. A bad one stays as it is. */
INTERNAL bool push_decoded(lua_State *L, Span text, bool is_form);

/* [-0, +2, m] Tells whether the decoded path is safe: it has no bad escape, NUL or ".." segment. */
INTERNAL bool push_target_and_path(lua_State *L, Span target);

/* Whether it is a host and an optional port, as RFC 3986 writes them. */
INTERNAL bool is_authority(Span text);

/* Reads an `expect` header, and tells whether it asks for nothing but "100 Continue". */
static inline bool read_expectations(Span list, bool *expects_continue) {
  while (list.size > 0) {
    Span item = take_item(&list);
    if (item.size > 0 && !is_word(item, "100-continue")) return false;
    *expects_continue |= item.size > 0;
  }
  return true;
}

INTERNAL const char *find_reason(int status);

/* Each adds its part of the module to the table on top. */
INTERNAL void define_cycle(lua_State *L);
INTERNAL void define_dates(lua_State *L);
INTERNAL void define_digest(lua_State *L);
INTERNAL void define_flow(lua_State *L);
INTERNAL void define_keys(lua_State *L);
INTERNAL void define_methods(lua_State *L);
INTERNAL void define_reasons(lua_State *L);
INTERNAL void define_routes(lua_State *L);
INTERNAL void define_target(lua_State *L);

/* [-0, +0, v] The part of a string argument after the offset that is the next argument. */
static inline Span check_input(lua_State *L, int argument) {
  Span input = check_span(L, argument);
  lua_Unsigned offset = (lua_Unsigned)luaL_checkinteger(L, argument + 1);
  luaL_argcheck(L, offset <= input.size, argument + 1, "it is outside the input");
  return (Span){input.at + offset, input.size - offset};
}

/* [-0, +0, v] A limit may be `math.huge`. */
static inline uint64_t check_limit(lua_State *L, int argument) {
  lua_Number limit = luaL_checknumber(L, argument);
  return limit < (lua_Number)LUA_MAXINTEGER ? (uint64_t)limit : (uint64_t)LUA_MAXINTEGER;
}

/* The first argument, whose metatable is the first upvalue. `luaL_checkudata` is much slower. */
static inline void *check_object(lua_State *L) {
  bool has_metatable = lua_getmetatable(L, 1) && lua_rawequal(L, -1, lua_upvalueindex(1));
  void *object = lua_touserdata(L, 1);
  luaL_argcheck(L, has_metatable && object != NULL, 1, "it is of another type");
  lua_pop(L, 1);
  return object;
}

#endif
