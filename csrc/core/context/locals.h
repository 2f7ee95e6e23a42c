/* The values of AsyncLocals: a table in the context, which is copied to change one. */
#ifndef MICROTASK_LOCALS_H
#define MICROTASK_LOCALS_H

#include "context.h"

/* [-3, +1, m] Replaces a context, a key and a value with a context that has that value too. */
INTERNAL void context_derive_local(lua_State *L, Runtime *rt);

/* [-0, +0, m] Gives the AsyncLocal at `local` a value in the current context. */
INTERNAL void context_set_local(lua_State *L, Runtime *rt, Index local, Index value);

/* [-0, +(0|1), -] Pushes the AsyncLocal's current value, if it has been given one. */
INTERNAL bool context_push_local(lua_State *L, Runtime *rt, Index local);

/*
 * [-1, +1, m] Replaces a context with one that has a mark, or has not. A rejection that is made in
 * a marked one, and that nothing handles or listens for, is a suppressed error and is not raised.
 */
INTERNAL void context_contain_rejections(lua_State *L, Runtime *rt, bool contains);

/* [-0, +0, -] Whether the context on top has that mark. */
INTERNAL bool context_contains_rejections(lua_State *L, const Runtime *rt);

#endif
