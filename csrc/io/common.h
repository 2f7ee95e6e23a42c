/* What the C modules of this rock have in common. */
#ifndef MICROTASK_IO_COMMON_H
#define MICROTASK_IO_COMMON_H

#include <lauxlib.h>
#include <lua.h>

#ifndef INTERNAL
#define INTERNAL extern
#endif

#define NO_MEMORY_MESSAGE "not enough memory"

/* [-0, +0, v] Lua takes these very words, with no position, for its own memory error. */
static inline int raise_no_memory(lua_State *L) {
  lua_pushliteral(L, NO_MEMORY_MESSAGE);
  return lua_error(L);
}

/* [-0, +0, m] Registers the metatable of a userdata. */
static inline void define_type(lua_State *L, const char *name, const luaL_Reg *methods,
                               lua_CFunction collect) {
  luaL_newmetatable(L, name);
  lua_newtable(L);
  luaL_setfuncs(L, methods, 0);
  lua_setfield(L, -2, "__index");
  lua_pushcfunction(L, collect);
  lua_setfield(L, -2, "__gc");
  lua_pop(L, 1);
}

#endif
