/*
 * Which Lua functions are the library's. The loader claims each module's lines, so it does not
 * matter what its chunk is called or how it was bundled.
 *
 * This decides which frames a traceback hides, and where the watchdog and Ctrl-C prefer to stop. No
 * job runs or is dropped because of it. Stripped chunks cannot be told apart, so all of them count
 * as ours once a stripped module has loaded. That is why a stop is put off only for a bounded time.
 */
#ifndef MICROTASK_LIBRARY_CODE_H
#define MICROTASK_LIBRARY_CODE_H

#include "runtime.h"

/* [-0, +0, m] Claims a function and all that are defined inside it. */
INTERNAL void library_claim(lua_State *L, Runtime *rt, Index function);

/* `info` must have the fields that `lua_getinfo` fills for "S". */
INTERNAL bool is_library_code(const Runtime *rt, const lua_Debug *info);

/* [-0, +0, -] Whether it is a Lua function and not the library's. If so, fills `info`. */
INTERNAL bool is_users_function(lua_State *L, const Runtime *rt, Index value, lua_Debug *info);

/*
 * [-0, +0, -] Whether a debug hook that wants to raise should let one more instruction run first.
 * The library's code may be half way through changing something that other code shares. `put_off`
 * counts the instructions that have been allowed, of which there is a limit.
 */
INTERNAL bool library_puts_off_stop(lua_State *L, const Runtime *rt, lua_Debug *frame,
                                    int *put_off);

#endif
