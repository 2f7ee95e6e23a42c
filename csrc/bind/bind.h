/* The module `microtask.core`. Each part adds its names to the table on top. All are [-0, +0, m].
 */
#ifndef MICROTASK_BIND_H
#define MICROTASK_BIND_H

#include "check.h"

INTERNAL void bind_promises(lua_State *L, Runtime *rt);
INTERNAL void bind_async(lua_State *L, Runtime *rt);
INTERNAL void bind_queues(lua_State *L, Runtime *rt);
INTERNAL void bind_realms(lua_State *L, Runtime *rt);
INTERNAL void bind_timers(lua_State *L, Runtime *rt);
INTERNAL void bind_loop(lua_State *L, Runtime *rt);
INTERNAL void bind_scopes(lua_State *L, Runtime *rt);
INTERNAL void bind_groups(lua_State *L, Runtime *rt);
INTERNAL void bind_channels(lua_State *L, Runtime *rt);
INTERNAL void bind_support(lua_State *L, Runtime *rt);
INTERNAL void bind_command(lua_State *L, Runtime *rt);

/* `spawn`, which `run` needs too. */
INTERNAL int lib_spawn(lua_State *L);

#endif
