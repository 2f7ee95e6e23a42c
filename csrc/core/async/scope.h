/*
 * A scope is a group of work that is cancelled together, as by `timeout`. This file makes scopes,
 * and says whether something is in one that is cancelled. `enrolment.h` adds their members,
 * `cancel.h` cancels them, and `scope_end.h` ends them.
 *
 * A scope lists its members, and its own promise is a member of the scope around it. A scope that
 * ends without being cancelled passes its members on to that parent. Contexts still name the scope
 * that has ended, so whoever needs the one that holds a member asks `scope_find_owner`.
 */
#ifndef MICROTASK_SCOPE_H
#define MICROTASK_SCOPE_H

#include "../base/slot_map.h"
#include "member.h"

enum {
  SCOPE_PARENT = CONTEXT_METATABLE + 1,
  SCOPE_MEMBERS, /* the slot map's table */
  SCOPE_FAILURE, /* what it is cancelled with */
  SCOPE_PROMISE,
  SCOPE_ROOT,     /* the root scope that it is inside, if any */
  SCOPE_TIMER,    /* a deadline, which is cancelled once nothing is left for it to stop */
  SCOPE_CREATOR,  /* see `scope_work.h` */
  SCOPE_LISTENERS /* set: the listeners that were added to it, wherever they are now */
};

enum { PROMISE_SCOPE = SLOT(3, ONLY(KIND_SCOPE_PROMISE)) };

/* A scope doubles as a context, which saves making one: its maker's, with itself as the scope. */
struct Scope {
  Context context;
  SlotMap members;
  lua_Integer work; /* see `scope_work.h` */
  int kept_count;   /* of its members, by the last search of `run/loose.c` */
  bool is_cancelled;
  bool has_result;     /* `scope_finish` has been called */
  bool awaits_members; /* its result has come, but it is cancelled and they are still unwinding */
  bool is_finished;
  bool may_have_parent;   /* false if it was made in the default context */
  bool enrols_late;       /* its promise is not enrolled yet: see `calls_enrol_running` */
  bool has_listeners;     /* or has had some */
  bool has_loose_members; /* or may have */
  bool is_crowded;        /* see `pool.h` */
  bool is_hidden;         /* programs do not see it */
  bool is_root;           /* a test runner's, which `shield` does not leave */
};

/* [-0, +1, m] Makes a scope inside the current one, which does not know of it yet. */
INTERNAL Scope *scope_new(lua_State *L, Runtime *rt);

/* [-0, +1, m] Opens a scope that is outside every other, has no promise, and never ends. */
INTERNAL Scope *scope_new_endless(lua_State *L, Runtime *rt);

/* [-0, +1, m] The same, as a root scope. */
INTERNAL void scope_new_root(lua_State *L, Runtime *rt);

/* [-0, +0, m] Changes the current context to one inside the scope. */
INTERNAL void scope_enter(lua_State *L, Runtime *rt, Index scope);

/* [-1, +1, -] Replaces a scope, or nil, with the one that owns what is started in it. */
INTERNAL Scope *scope_find_owner(lua_State *L);

/* [-0, +(0|1), -] Pushes the failure that the scope's owner is cancelled with, if it is. */
INTERNAL bool scope_push_cancellation(lua_State *L, Index scope);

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

/* [-0, +1, -] Pushes the root scope that the current one is inside, or nil. */
INTERNAL void scope_push_root(lua_State *L, Runtime *rt);

/* [-0, +0, m] Hears that the last member has left a cancelled scope. */
INTERNAL void scope_end_unwinding(lua_State *L, Runtime *rt, Index scope);

/* [-0, +0, m] Appends the scope's own members to a list that has `count` items. */
INTERNAL void scope_append_members(lua_State *L, Index scope, Index list, int *count);

/* [-0, +1, m] Pushes a list of them, oldest first, and returns their count. */
INTERNAL int scope_push_members(lua_State *L, Index scope);

/* [-0, +0, m] Cancels the scope's SCOPE_TIMER, if it has one. */
INTERNAL void scope_cancel_deadline(lua_State *L, Runtime *rt, Index scope);

/* [-0, +0, m] Takes the table of a scope that will never have a member again. */
INTERNAL void scope_release_table(lua_State *L, Runtime *rt, Index index, Scope *scope);

/* [-1, +0, -] Counts one more piece of work in the scope on top, which may be nil. */
INTERNAL void scope_add_work(lua_State *L);

/* [-0, +0, -] The same, for the scope of a context. */
HOT void context_add_work(lua_State *L, Index index, const Context *context) {
  if (context->scope == NULL) return;
  if (context->scope->work > 0) {
    context->scope->work++;
  } else {
    lua_getiuservalue(L, index, CONTEXT_SCOPE);
    scope_add_work(L);
  }
}

/* [-0, +1, -] Pushes the scope that lists all the members of a context's realm. */
static inline Index push_scope_of_realm(lua_State *L, Index context) {
  lua_getiuservalue(L, context, CONTEXT_REALM);
  replace_with_user_value(L, REALM_SCOPE);
  return lua_gettop(L);
}

/* Whether a scope has ended and given its members to the one around it. */
static inline bool scope_has_passed_on(const Scope *scope) {
  return scope != NULL && scope->is_finished && !scope->is_cancelled;
}

static inline bool scope_is_open(const Scope *scope) {
  return !scope->is_cancelled && !scope->is_finished;
}

/* A quick test. Only `context_cancellation` can tell for sure. */
HOT bool context_may_be_cancelled(const Context *context) {
  return (context->scope != NULL && !scope_is_open(context->scope)) || context->realm->is_closed;
}

/* [-0, +1, m] Returns the member's place. */
HOT int scope_add(lua_State *L, int index, Scope *scope, Index member) {
  lua_getiuservalue(L, index, SCOPE_MEMBERS);
  return slot_map_add(L, &scope->members, member);
}

#endif
