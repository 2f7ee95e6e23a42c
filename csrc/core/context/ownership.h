/* Which realm a function, a listener or a resource belongs to. */
#ifndef MICROTASK_OWNERSHIP_H
#define MICROTASK_OWNERSHIP_H

#include "realm_record.h"

/* The upvalues of a wrapper: what `async`, `asyncGenerator` or `realm:bind` returns. */
enum { WRAPPER_CALLABLE = 2, WRAPPER_REALM, WRAPPER_MARK };

/* [-0, +1, m] Pushes a wrapper that belongs to the callable's realm. With none, that upvalue is
 * nil. */
INTERNAL void push_wrapper(lua_State *L, Runtime *rt, lua_CFunction function, Index callable);

/* [-0, +1, m] Pushes a wrapper of `callable` that belongs to the realm. */
INTERNAL void realm_bind(lua_State *L, Runtime *rt, Index realm, Index callable);

/* [-0, +1, m] Compiles text as the realm's, and returns a status as `lua_load` does. */
INTERNAL int realm_load(lua_State *L, Index realm, const char *text, size_t size, const char *name);

/*
 * [-1, +(0|1), m] Replaces a callable with the realm that it belongs to. If it has none of its
 * own, pops it and returns NULL.
 */
INTERNAL Realm *realm_of_function(lua_State *L, Runtime *rt);

/* [-1, +1, m] Replaces a callable with the function that does its work, through any wrappers. */
INTERNAL void unwrap_function(lua_State *L, const Runtime *rt);

/* [-0, +0, m] Makes the callable's own realm, if it has one, the current realm. */
INTERNAL void realm_enter_for(lua_State *L, Runtime *rt, Index callable);

/*
 * [-0, +1, m] Pushes a wrapper that calls a listener in its own realm, or else in the one of now,
 * unless that has closed. So what it opens is never taken for the realm's that caused its event.
 */
INTERNAL void realm_push_listener(lua_State *L, Runtime *rt, Index callable);

/*
 * [-0, +0, e] Has `closer(resource)` called when the current realm closes, and also when that of
 * `callable` does, unless that index is 0. The realm does not keep the resource alive.
 */
INTERNAL void realm_own(lua_State *L, Runtime *rt, Index resource, Index closer, Index callable);

#endif
