/* The parts of `microtask.core`. Each adds its names to the table on top. All are [-0, +0, m]. */
#ifndef MICROTASK_BIND_H
#define MICROTASK_BIND_H

#include "../loop/state.h"
#include "check.h"

enum { ROOT_MODULE = LOOP_ROOTS_END };

static_assert((int)ROOT_MODULE < (int)MAX_ROOTS && (int)RUN_TYPES_END <= (int)MAX_TYPES,
              "base/runtime.h must make room for more");

INTERNAL void bind_promises(lua_State *L, Runtime *rt);
INTERNAL void bind_async(lua_State *L, Runtime *rt);
INTERNAL void bind_queues(lua_State *L, Runtime *rt);
INTERNAL void bind_realms(lua_State *L, Runtime *rt);
INTERNAL void bind_timers(lua_State *L, Runtime *rt);
INTERNAL void bind_clocks(lua_State *L, Runtime *rt);
INTERNAL void bind_loop(lua_State *L, Runtime *rt);
INTERNAL void bind_scopes(lua_State *L, Runtime *rt);
INTERNAL void bind_groups(lua_State *L, Runtime *rt);
INTERNAL void bind_channels(lua_State *L, Runtime *rt);

/* The private parts. */
INTERNAL void bind_modules(lua_State *L, Runtime *rt);
INTERNAL void bind_driver(lua_State *L, Runtime *rt);
INTERNAL void bind_inboxes(lua_State *L, Runtime *rt);
INTERNAL void bind_channel_feeding(lua_State *L, Runtime *rt);
INTERNAL void bind_real_clock(lua_State *L, Runtime *rt);
INTERNAL void bind_clock_choice(lua_State *L, Runtime *rt);
INTERNAL void bind_polling(lua_State *L, Runtime *rt);
INTERNAL void bind_realm_making(lua_State *L, Runtime *rt);
INTERNAL void bind_observer(lua_State *L, Runtime *rt);
INTERNAL void bind_profiles(lua_State *L, Runtime *rt);
INTERNAL void bind_runner(lua_State *L, Runtime *rt);
INTERNAL void bind_steering(lua_State *L, Runtime *rt);
INTERNAL void bind_command(lua_State *L, Runtime *rt);
INTERNAL void bind_coroutines(lua_State *L, Runtime *rt);

/* `spawn`, which `run` needs too. */
INTERNAL int lib_spawn(lua_State *L);

/* [-0, +0, m] Installs the loader, and marks the modules whose `require` is in progress. */
INTERNAL void loader_install(lua_State *L, Runtime *rt);

/* [-0, +1, m] Pushes `microtask.core`, and makes the runtime if the state has none. */
INTERNAL void bind_push_module(lua_State *L);

#endif
