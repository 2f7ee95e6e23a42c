/*
 * Whose a failure is. Each failure of a chain keeps the context that it was raised in. The newest
 * says which realm's listeners hear of it, and the oldest gives them their AsyncLocal values.
 *
 * The library often raises on behalf of other code, as when a read fails. Such a failure is
 * *placed*: it is given the context that the work began in.
 */
#ifndef MICROTASK_ORIGIN_H
#define MICROTASK_ORIGIN_H

#include "state.h"

/* [-1, +0, -] Places the failure below the context on top. */
INTERNAL void failure_place(lua_State *L);

/* [-2, +1, m] Replaces a failure and a context with a newer failure that is placed there. */
INTERNAL void failure_move(lua_State *L);

/* [-0, +0, -] Whether any of the failure's own frames is the user's. */
INTERNAL bool failure_is_users(lua_State *L, const Runtime *rt, Index failure);

/* [-0, +1, -] Pushes the failure's own context. */
INTERNAL Context *failure_push_context(lua_State *L, const Runtime *rt, Index failure);

/* [-0, +1, -] Pushes the context of the code that first raised the reason. */
INTERNAL void failure_push_first_context(lua_State *L, const Runtime *rt, Index failure);

/* [-1, +1, m] Adds a line to the text on top for each label that the chain has passed through. */
INTERNAL void failure_append_labels(lua_State *L, Runtime *rt, Index failure);

#endif
