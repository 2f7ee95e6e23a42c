/*
 * A member is something that cancellation can reach: an async call, a generator's request, an
 * operation, a scope's promise or a scope's listener. It is a node with two more facts. Its serial
 * number lets members be cancelled oldest first, and its place lets it leave its scope's list
 * without a search. `enrolment.h` puts it on that list.
 */
#ifndef MICROTASK_MEMBER_H
#define MICROTASK_MEMBER_H

#include "../promise/promise.h"
#include "state.h"

#define CALL_KINDS (ONLY(KIND_CALL) | ONLY(KIND_SHIELD))
#define MEMBER_PROMISE_KINDS                                                                       \
  (CALL_KINDS | ONLY(KIND_OPERATION) | ONLY(KIND_REQUEST) | ONLY(KIND_SCOPE_PROMISE))
#define MEMBER_KINDS (MEMBER_PROMISE_KINDS | ONLY(KIND_LISTENER) | ONLY(KIND_GENERATOR))

enum {
  /* What is at work to settle it. Each kind has its own name for this slot. */
  MEMBER_WORK = SLOT(3, MEMBER_PROMISE_KINDS),
  /* That is a promise, once a call or an operation has adopted one. */
  MEMBER_ADOPTED = SLOT(3, CALL_KINDS | ONLY(KIND_OPERATION)),
  /* Until then, an operation has what stops its work there: a task, a waitlist or a function. */
  OPERATION_STOP = SLOT(3, ONLY(KIND_OPERATION)),
  /* What an operation holds while it waits in a line, such as the message to send. */
  OPERATION_VALUE = SLOT(2, ONLY(KIND_OPERATION))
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
  return current_context(rt)->is_in_realm ? sizeof(RealmMember) : sizeof(Member);
}

/* [-0, +1, m] Pushes a pending promise that is a Member, and is not enrolled yet. */
HOT Node *member_new(lua_State *L, Runtime *rt, Kind kind) {
  Member *member = (Member *)promise_allocate(L, rt, kind, member_size(rt), MEMBER_WORK);
  member->serial = next_serial(rt);
  promise_announce(L, rt, 0);
  return &member->node;
}

/* [-0, +1, m] The same, in a scope of the current realm. No hook may be listening. */
INTERNAL Node *member_new_in_scope(lua_State *L, Runtime *rt, Kind kind, Index scope);

/* [-1, +1, m] Replaces a list of members with one that has the oldest first. */
INTERNAL void members_sort(lua_State *L, int count);

#endif
