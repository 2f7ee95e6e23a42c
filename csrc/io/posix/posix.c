/*
 * The module `microtask.io.posix`: the few calls of the system that luv lacks.
 * `lua/microtask/io/types/posix.lua` describes it. As in the core, these files are compiled as one
 * unit.
 *
 * It is never unloaded, and so it is also the one owner of what the states of a process share: the
 * actions of signals, children, and the threads that work for any state.
 */
#define _GNU_SOURCE
#define INTERNAL static

#include "children.c"
#include "descriptors.c"
#include "files.c"
#include "hosts.c"
#include "listeners.c"
#include "lookups.c"
#include "signals.c"
#include "snapshots.c"
#include "sockets.c"
#include "text.c"
#include "threads.c"

int luaopen_microtask_io_posix(lua_State *L) {
  lua_newtable(L);
  define_children(L);
  define_descriptors(L);
  define_files(L);
  define_hosts(L);
  define_listeners(L);
  define_lookups(L);
  define_signals(L);
  define_snapshots(L);
  define_sockets(L);
  define_text(L);
  define_threads(L);
  return 1;
}
