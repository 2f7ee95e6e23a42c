/*
 * A scope's listeners hear of its cancellation. They must outlast the scope for as long as
 * something that began in it is still at work, since cancelling the scope around it has to reach
 * that too. This file adds them, and removes them when the last work is done.
 *
 * To know when that is, a scope counts its work: one until it has ended, and one for each call,
 * operation and timer that began in it and has not finished. A scope whose count is above zero also
 * counts as one in the scope that it began in, which is its SCOPE_CREATOR.
 */
#ifndef MICROTASK_SCOPE_WORK_H
#define MICROTASK_SCOPE_WORK_H

#include "enrolment.h"

/* [-0, +0, m] Takes a member that is a promise out of its scope, which no longer counts it. */
INTERNAL void member_leave(lua_State *L, Runtime *rt, Index member);

/* [-0, +0, m] Has a member of `owner` leave it for a weak set. See `run/loose.h`. */
INTERNAL void member_loosen(lua_State *L, Runtime *rt, Index member, Scope *owner);

/* [-0, +0, m] Adds 1 or -1 to the work of a task's scope. Runs no finalizer. */
INTERNAL void scope_count_task(lua_State *L, Runtime *rt, Index task, int change);

/* [-0, +0, m] Hears that a scope has ended. */
INTERNAL void scope_count_ending(lua_State *L, Runtime *rt, Index index, Scope *scope);

/*
 * [-0, +1, m] Has `callable` hear of the scope's cancellation, and pushes its remover. One that
 * `is_kept` stays when the scope's work is done, so whoever adds it must remove it.
 */
INTERNAL void scope_listen(lua_State *L, Runtime *rt, Index scope, Index callable, bool is_kept);

/* [-0, +1, m] Removes a listener, and pushes its function. */
INTERNAL void scope_take_listener(lua_State *L, Runtime *rt, Index listener);

#endif
