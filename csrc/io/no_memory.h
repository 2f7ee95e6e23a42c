/* How the modules of this rock report an allocation that failed outside Lua. */
#ifndef MICROTASK_NO_MEMORY_H
#define MICROTASK_NO_MEMORY_H

#include <lua.h>

#define NO_MEMORY_MESSAGE "not enough memory"

/* [-0, +0, v] Lua takes these very words, with no position, for its own memory error. */
static inline int raise_no_memory(lua_State *L) {
  lua_pushliteral(L, NO_MEMORY_MESSAGE);
  return lua_error(L);
}

#endif
