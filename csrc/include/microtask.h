/* microtask: an async runtime for Lua 5.4 with JavaScript's promise and microtask model. */
#ifndef MICROTASK_H
#define MICROTASK_H

#ifdef __cplusplus
extern "C" {
#endif

#include <lua.h>

#define MT_VERSION "0.1.0"

int luaopen_microtask_core(lua_State *L);

#ifdef __cplusplus
}
#endif

#endif
