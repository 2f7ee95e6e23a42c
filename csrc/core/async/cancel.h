/*
 * Cancelling a scope has two passes. The first marks the scope and all the scopes inside it, and
 * runs no code. The second interrupts each of their members, oldest first, in the way that suits
 * its kind: a listener is called, an operation's work is stopped, and a call has its wait ended by
 * `wait.h`. No call runs in either pass: it is queued, and unwinds in a job.
 */
#ifndef MICROTASK_CANCEL_H
#define MICROTASK_CANCEL_H

#include "state.h"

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

/* [-0, +0, m] The same, after a short delay, for a member that began after its cancellation. */
INTERNAL void member_interrupt_later(lua_State *L, Runtime *rt, Index member);

/* [-0, +0, m] Hears that a member follows a thenable. If it is cancelled, that wait is late. */
INTERNAL void member_follows_thenable(lua_State *L, Runtime *rt, Index member);

/* [-0, +0, m] Enrols a member that is still pending, since it follows a promise or a thenable. */
INTERNAL void member_enrol_follower(lua_State *L, Runtime *rt, Index member);

/* [-1, +0, e] Calls the stop function on top, and says whether it will settle its operation. */
INTERNAL bool cancel_call_stop(lua_State *L, Runtime *rt, Index operation, Index failure);

#endif
