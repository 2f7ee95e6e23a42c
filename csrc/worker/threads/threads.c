/*
 * The module `microtask.worker.threads`: threads with states of their own, and copying values
 * between states. `lua/microtask/types/threads.lua` describes it. The rock builds it as a C module,
 * and the library for hosts holds it. As in the core, these files are compiled as one unit.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#define INTERNAL static

#ifndef MICROTASK_LIBRARY
#define MT_MODULE
#endif

#ifdef MICROTASK_LUA_BRIDGE
#include "lua_bridge.h"
#endif

#ifdef _WIN32
#include "os_windows.c"
#else
#include "os_posix.c"
#endif

#include "bindings.c"
#include "channel.c"
#include "holders.c"
#include "message.c"
#include "pack.c"
#include "port.c"
#include "seen.c"
#include "settings.c"
#include "state.c"
#include "stop.c"
#include "transcript.c"
#include "unpack.c"
#include "worker.c"

int luaopen_microtask_worker_threads(lua_State *L);

int luaopen_microtask_worker_threads(lua_State *L) {
  return open_threads(L);
}
