/*
 * How the library's modules are loaded. Each `microtask.*` module is marked as library code before
 * it runs, and runs once in a state: busted empties `package.loaded` between files, but the runtime
 * and its descriptors stay, so the modules that own them must stay too.
 *
 * The loader is the metatable of `package.loaded`, and acts only for `require`. Unlike a searcher,
 * it still works when a host replaces or reorders `package.searchers`, and it sees the end of a
 * `require` that began before the core opened. A metatable that the host has put there is left
 * alone. The library then works, but its frames show in tracebacks.
 */
#ifndef MICROTASK_LOADER_H
#define MICROTASK_LOADER_H

#include "../base/runtime.h"

/* [-0, +0, m] Also marks the modules whose `require` is in progress. */
INTERNAL void loader_install(lua_State *L, Runtime *rt);

/*
 * [-0, +(0|2), e] Asks `package.searchers` for a module of the library's. If one has it, marks its
 * code and pushes its loader and the searcher's data.
 */
INTERNAL bool loader_search(lua_State *L, Runtime *rt, const char *name);

/* [-0, +1, m] Pushes the table of the loaders that have been found, by name. */
INTERNAL void loader_push_found(lua_State *L);

#endif
