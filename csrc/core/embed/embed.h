/*
 * What the parts of the C API share. They go through the calls that scripts use, so that a host
 * gets the same checks and the same behaviour.
 */
#ifndef MICROTASK_EMBED_H
#define MICROTASK_EMBED_H

#include "../../include/microtask.h"
#include "../base/runtime.h"

/* [-0, +0, v] Also makes room on the stack. */
INTERNAL Runtime *embed_runtime(lua_State *L);

/* [-0, +0, v] For the index that a function of the API takes as its second argument. */
INTERNAL void *embed_check_type(lua_State *L, int value, Type type, const char *function);

/* [-0, +0, e] Makes a descriptor readable if work is due sooner than the host was last told. */
INTERNAL void embed_wake_host(lua_State *L, Runtime *rt);

/* [-n, +results, e] Calls a function of the module. `space` is its class, such as "Queue". */
INTERNAL void embed_call(lua_State *L, const char *space, const char *name, int n, int results);

/* [-n, +results, e] Calls a method. A negative `self` counts the `n` values too. */
INTERNAL void embed_call_method(lua_State *L, int self, const char *name, int n, int results);

/* [-0, +1, v] Pushes a Lua function that hands its arguments to a callback. */
INTERNAL void embed_push_callback(lua_State *L, mt_callback callback, void *data);

/* Returns the number of its results, as a `lua_CFunction` does. */
typedef int (*Attempt)(lua_State *L, void *data);

/* [-n, +(results|2), -] Runs `attempt` on a stack of the `n` values on top, as an `s` function. */
INTERNAL mt_status embed_try(lua_State *L, Attempt attempt, void *data, int n, int results);

/* [-n, +(results|2), -] The same for a method. */
INTERNAL mt_status embed_try_method(lua_State *L, int self, const char *name, int n, int results);

#endif
