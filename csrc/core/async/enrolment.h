/*
 * To enrol a member is to put it on the list of its scope, and on that of its realm, so that a
 * cancellation can find it. A member of the default context is never enrolled, since nothing can
 * cancel it. An operation is enrolled as it begins, and a call only when it first suspends, which
 * most short calls never do.
 */
#ifndef MICROTASK_ENROLMENT_H
#define MICROTASK_ENROLMENT_H

#include "scope.h"

/* [-0, +0, m] Does nothing for one that is enrolled, or whose context cannot be cancelled. */
INTERNAL void member_enrol(lua_State *L, Runtime *rt, Index member);

/*
 * [-0, +?, m] Takes a member, whose context is on top, off the lists that it is on. For a listener
 * it runs no finalizer. Any other member also counts as work, and needs `member_leave` instead.
 */
INTERNAL void member_unlist(lua_State *L, Runtime *rt, Index index, Member *member,
                            Index context_index, const Context *context);

/* [-0, +0, m] Enrols the loose members again, for a scope that needs its list to be whole. */
INTERNAL void members_recall(lua_State *L, Runtime *rt, Scope *scope);

/* [-0, +0, m] Moves them to a new table, since Lua never shrinks one that only loses keys. */
INTERNAL void members_renew_loose_set(lua_State *L, Runtime *rt);

/* [-0, +0, m] Joins a new scope to the one around it, which may from then on wait for it to end. */
INTERNAL void scope_begin(lua_State *L, Runtime *rt, Index scope);

#endif
