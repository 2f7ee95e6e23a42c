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

/* [-0, +0, m] Enrols the loose members again, for a scope that needs its list to be whole. */
INTERNAL void members_recall(lua_State *L, Runtime *rt, Scope *scope);

/* [-0, +0, m] Moves them to a new table, since Lua never shrinks one that only loses keys. */
INTERNAL void members_renew_loose_set(lua_State *L, Runtime *rt);

/* [-0, +0, m] Joins a new scope to the one around it, which may from then on wait for it to end. */
INTERNAL void scope_begin(lua_State *L, Runtime *rt, Index scope);

/* [-0, +0, m] Enrols the promise of a scope that `enrols_late`, unless the scope has ended. */
INTERNAL void scope_enrol_late(lua_State *L, Runtime *rt, Index scope);

static inline RealmMember *realm_member_at(lua_State *L, Index index) {
  INVARIANT(node_at(L, index)->needs_routing);
  return (RealmMember *)member_at(L, index);
}

/* [-0, +1, -] Pushes the scope that holds the members of a context, if it has a scope. */
HOT Scope *push_owner(lua_State *L, Index index, const Context *context) {
  lua_getiuservalue(L, index, CONTEXT_SCOPE);
  return context->scope != NULL && context->scope->is_finished ? scope_find_owner(L)
                                                               : context->scope;
}

/* [-0, +1, m] */
HOT void leave_scope(lua_State *L, Runtime *rt, Index index, Scope *scope, int place,
                     bool may_allocate) {
  lua_getiuservalue(L, index, SCOPE_MEMBERS);
  slot_map_remove(L, &scope->members, -1, place);
  if (UNLIKELY(scope->is_cancelled) && scope->members.count == 0) scope_end_unwinding(L, rt, index);
  if (UNLIKELY(slot_map_is_wasteful(&scope->members)) && may_allocate) {
    slot_map_trim(L, &scope->members, index, SCOPE_MEMBERS);
  }
}

/*
 * [-0, +?, m] Takes a member, whose context is on top, off the lists that it is on. For a listener
 * it runs no finalizer. Any other member also counts as work, and needs `member_leave` instead.
 */
HOT void member_unlist(lua_State *L, Runtime *rt, Index index, Member *member, Index context_index,
                       const Context *context) {
  bool may_allocate = member->node.kind != KIND_LISTENER;
  member->node.is_enrolled = false;
  if (member->place != 0) {
    leave_scope(L, rt, context_index + 1, push_owner(L, context_index, context), member->place,
                may_allocate);
  }
  if (context->is_in_realm && realm_member_at(L, index)->realm_place != 0) {
    Index scope = push_scope_of_realm(L, context_index);
    leave_scope(L, rt, scope, lua_touserdata(L, scope), realm_member_at(L, index)->realm_place,
                may_allocate);
  }
}

#endif
