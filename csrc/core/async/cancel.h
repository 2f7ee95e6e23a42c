/* Cancelling a scope or a member. */
#ifndef MICROTASK_CANCEL_H
#define MICROTASK_CANCEL_H

#include "../base/runtime.h"

/* [-0, +0, e] Does nothing to a scope that has ended or is cancelled already. */
INTERNAL void cancel_scope(lua_State *L, Runtime *rt, Index scope, Index failure);

/* [-1, +0, e] The same for the reason on top, which is an AbortError if it is nil. */
INTERNAL void cancel_scope_for(lua_State *L, Runtime *rt, Index scope);

/* [-0, +0, e] Interrupts the members that a cancellation has missed for lack of memory. */
INTERNAL void cancel_again(lua_State *L, Runtime *rt, Index scope);

/* [-0, +1, m] Pushes a list of all that is in progress in a scope, at any depth. */
INTERNAL void cancel_push_members(lua_State *L, Runtime *rt, Index scope);

/* [-0, +0, m] Rejects each cancelled member of the list on top at once, and runs no more of it. */
INTERNAL void cancel_drop_members(lua_State *L, Runtime *rt);

/* [-0, +0, e] Stops a member whose scope is cancelled or whose realm is closed. */
INTERNAL void member_interrupt(lua_State *L, Runtime *rt, Index member);

#endif
