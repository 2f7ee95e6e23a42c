/*
 * Cancellation scopes: what belongs to one, and when it ends. `cancel.h` cancels them.
 *
 * A scope lists its members, and its own promise is a member of the scope around it. A scope that
 * ends without being cancelled passes its members on to that parent. Contexts still name the scope
 * that has ended, so whoever needs the one that holds a member asks `scope_find_owner`.
 */
#ifndef MICROTASK_SCOPE_H
#define MICROTASK_SCOPE_H

#include "../base/slot_map.h"
#include "../promise/node.h"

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

/* A scope is also a context: that of its maker, but inside the scope. Most of its calls need no
 * other. */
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
  bool has_listeners;     /* or has had some */
  bool has_loose_members; /* or may have */
  bool is_crowded;        /* see `thread_list.h` */
  bool is_hidden;         /* programs do not see it */
  bool is_root;           /* a test runner's, which `shield` does not leave */
};

/* [-0, +1, m] Makes a scope inside the current one, which does not know of it yet. */
INTERNAL Scope *scope_new(lua_State *L, Runtime *rt);

/* [-0, +0, m] Joins a new scope to the one around it, which may from then on wait for it to end. */
INTERNAL void scope_begin(lua_State *L, Runtime *rt, Index scope);

/* [-0, +1, m] Opens a scope that is outside every other, has no promise, and never ends. */
INTERNAL Scope *scope_new_endless(lua_State *L, Runtime *rt);

/* [-0, +1, m] The same, as a root scope. */
INTERNAL void scope_new_root(lua_State *L, Runtime *rt);

/* [-0, +0, m] Changes the current context to one inside the scope. */
INTERNAL void scope_enter(lua_State *L, Runtime *rt, Index scope);

/* [-0, +0, m] Has the scope end as the promise `result` does. */
INTERNAL void scope_finish(lua_State *L, Runtime *rt, Index scope, Index result);

/* [-0, +1, -] Pushes the reaction that `scope_finish` would attach, which is the scope's promise.
 */
INTERNAL void scope_push_ending(lua_State *L, Index scope);

/* [-0, +?, m] Runs a scope's promise as a job. */
INTERNAL void scope_run_ending(lua_State *L, Runtime *rt, Index promise);

/* [-1, +1, -] Replaces a scope, or nil, with the one that owns what is started in it. */
INTERNAL Scope *scope_find_owner(lua_State *L);

/* [-0, +(0|1), -] Pushes the failure that the scope's owner is cancelled with, if it is. */
INTERNAL bool scope_push_cancellation(lua_State *L, Index scope);

/* [-0, +1, -] Pushes the root scope that the current one is inside, or nil. */
INTERNAL void scope_push_root(lua_State *L, Runtime *rt);

/* [-0, +0, m] Hears that the last member has left a cancelled scope. */
INTERNAL void scope_end_unwinding(lua_State *L, Runtime *rt, Index scope);

/* [-0, +0, m] Appends the scope's own members to a list that has `count` items. */
INTERNAL void scope_append_members(lua_State *L, Index scope, Index list, int *count);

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
