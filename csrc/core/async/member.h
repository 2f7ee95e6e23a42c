/*
 * Members: the async calls, generator requests, operations, scopes and listeners that cancellation
 * can reach. One is enrolled in its scope, and in its realm's, until it settles.
 */
#ifndef MICROTASK_MEMBER_H
#define MICROTASK_MEMBER_H

#include "../promise/promise.h"

#define CALL_KINDS (ONLY(KIND_CALL) | ONLY(KIND_SHIELD))
#define MEMBER_PROMISE_KINDS                                                                       \
  (CALL_KINDS | ONLY(KIND_OPERATION) | ONLY(KIND_REQUEST) | ONLY(KIND_SCOPE_PROMISE))
#define MEMBER_KINDS (MEMBER_PROMISE_KINDS | ONLY(KIND_LISTENER) | ONLY(KIND_GENERATOR))

enum {
  /* What is at work to settle it. Each kind has its own name for this slot. */
  MEMBER_WORK = SLOT(3, MEMBER_PROMISE_KINDS),
  /* That is a promise, once a call or an operation has adopted one. */
  MEMBER_ADOPTED = SLOT(3, CALL_KINDS | ONLY(KIND_OPERATION))
};

typedef struct Member {
  Node node;
  int place; /* in its scope, or 0 */
  union {
    uint64_t serial;   /* orders members by age */
    lua_State *thread; /* see `knows_its_thread` */
  };
} Member;

/* Only a member outside the main realm has this field. */
typedef struct RealmMember {
  Member member;
  int realm_place;
} RealmMember;

HOT Member *member_at(lua_State *L, Index index) {
  return node_as(L, index, MEMBER_KINDS);
}

HOT size_t member_size(const Runtime *rt) {
  return rt->context->is_in_realm ? sizeof(RealmMember) : sizeof(Member);
}

/* [-0, +1, m] Pushes a pending promise that is a Member, and is not enrolled yet. */
HOT Node *member_new(lua_State *L, Runtime *rt, Kind kind) {
  Member *member = (Member *)promise_allocate(L, rt, kind, member_size(rt), MEMBER_WORK);
  member->serial = ++rt->serial;
  promise_announce(L, rt, 0);
  return &member->node;
}

/* [-0, +1, m] The same, in the context of a scope of the current realm. No hook may be listening.
 */
INTERNAL Node *member_new_in_scope(lua_State *L, Runtime *rt, Kind kind, Index scope);

/* [-0, +0, m] Does nothing for one that is enrolled, or whose context cannot be cancelled. */
INTERNAL void member_enrol(lua_State *L, Runtime *rt, Index member);

/* [-0, +0, m] For a listener, it runs no finalizer. */
INTERNAL void member_leave(lua_State *L, Runtime *rt, Index member);

/* [-0, +0, m] Has a member of `owner` leave it for a weak set. See `run/loose.h`. */
INTERNAL void member_loosen(lua_State *L, Runtime *rt, Index member, Scope *owner);

/* [-0, +0, m] Enrols the loose members again, for a scope that needs its list to be whole. */
INTERNAL void members_recall(lua_State *L, Runtime *rt, Scope *scope);

/* [-1, +1, m] Replaces a list of members with one that has the oldest first. */
INTERNAL void members_sort(lua_State *L, int count);

/* [-1, +(0|1), -] Replaces a context with the failure that it is cancelled with, if it is. */
INTERNAL bool context_cancellation(lua_State *L);

/* [-0, +(0|1), -] The same for the context of a node. */
INTERNAL bool member_push_cancellation(lua_State *L, const Runtime *rt, Index member);

/* [-0, +0, -] */
INTERNAL bool member_is_cancelled(lua_State *L, const Runtime *rt, Index member);

/*
 * [-0, +(0|1), m] Only a closed realm's own clean-up may start calls in it. If the current realm is
 * closed and is not that of the context at `outer`, enters `outer` and pushes a rejected promise.
 */
INTERNAL bool realm_refuses_entry(lua_State *L, Runtime *rt, Index outer);

#endif
