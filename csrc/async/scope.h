/* Cancellation scopes: what belongs to one, and when it ends. `cancel.h` cancels them. */
#ifndef MICROTASK_SCOPE_H
#define MICROTASK_SCOPE_H

#include "../base/runtime.h"
#include "../base/slot_map.h"
#include "../promise/node.h"

enum {
  SCOPE_PARENT = 1,
  SCOPE_MEMBERS, /* the slot map's table */
  SCOPE_FAILURE, /* what it is cancelled with */
  SCOPE_PROMISE, /* a member of the scope around it, with this scope in its HANDLER */
  SCOPE_ENDING,  /* the job that will settle that promise when the last member leaves */
  SCOPE_ROOT     /* the root scope that it is inside, if any */
};

struct Scope {
  SlotMap members;
  bool is_cancelled;
  bool has_result; /* `scope_finish` has been called */
  bool is_finished;
  bool is_hidden; /* programs do not see it */
  bool is_root;   /* a test runner's, which `shield` does not leave */
};

/* [-0, +1, m] Opens a scope inside the current one. */
INTERNAL Scope *scope_new(lua_State *L, Runtime *rt);

/* [-0, +1, m] Opens a root scope, outside every other. */
INTERNAL void scope_new_root(lua_State *L, Runtime *rt);

/* [-0, +0, m] Has the scope end as the promise `result` does. */
INTERNAL void scope_finish(lua_State *L, Runtime *rt, Index scope, Index result);

/* [-0, +?, m] Runs a ROLE_END_SCOPE job. */
INTERNAL void scope_run_ending(lua_State *L, Runtime *rt, Index job);

/*
 * [-1, +1, -] Replaces a scope, or nil, with the one that owns what is started in it: a scope that
 * ended without being cancelled has passed everything on to its parent.
 */
INTERNAL Scope *scope_find_owner(lua_State *L);

/* [-0, +1, -] Pushes the root scope that the current one is inside, or nil. */
INTERNAL void scope_push_root(lua_State *L, Runtime *rt);

/* [-0, +0, m] */
INTERNAL void scope_admit(lua_State *L, Index scope, Index member);

/* [-0, +0, m] */
INTERNAL void scope_release(lua_State *L, Runtime *rt, Index scope, Member *member);

static inline bool scope_may_be_cancelled(const Scope *scope) {
  return scope->is_cancelled || scope->is_finished;
}

#endif
