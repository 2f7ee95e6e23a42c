/*
 * Members: the async calls, generator requests, operations and scopes that are in progress. Each is
 * enrolled with its scope and its realm until it settles, so that cancellation can find it.
 */
#ifndef MICROTASK_MEMBER_H
#define MICROTASK_MEMBER_H

#include "../base/runtime.h"
#include "../promise/node.h"

/* [-0, +1, m] Pushes a pending promise. It is a Member unless the context is the default one. */
INTERNAL Node *member_new(lua_State *L, Runtime *rt, Origin origin);

/* [-0, +0, m] Does nothing for a promise that is outside every scope and in the main realm. */
INTERNAL void member_enrol(lua_State *L, Runtime *rt, Index member);

/* [-0, +0, m] */
INTERNAL void member_leave(lua_State *L, Runtime *rt, Index member);

/* [-1, +(0|1), -] Replaces a context with the failure that it is cancelled with, if it is. */
INTERNAL bool context_cancellation(lua_State *L);

/* [-0, +(0|1), -] The same for the context of a node. */
INTERNAL bool member_push_cancellation(lua_State *L, Index member);

/* [-0, +0, -] */
INTERNAL bool member_is_cancelled(lua_State *L, Index member);

/*
 * [-0, +(0|1), m] Only a closed realm's own clean-up may start calls in it. If the current realm is
 * closed and is not that of the context at `outer`, enters `outer` and pushes a rejected promise.
 */
INTERNAL bool realm_refuses_entry(lua_State *L, Runtime *rt, Index outer);

#endif
