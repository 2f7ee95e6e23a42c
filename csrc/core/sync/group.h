/*
 * `group`: a scope that waits for its children, and cancels them all when one fails. The body
 * counts as a child. Each has a watcher as its first reaction. An index named `group` is that of a
 * group's state: see `object.h`.
 */
#ifndef MICROTASK_GROUP_H
#define MICROTASK_GROUP_H

#include "../promise/node.h"

enum {
  GROUP_SCOPE = 1,
  GROUP_BODY,
  GROUP_FAILED,   /* the first child to fail */
  GROUP_CUT_SHORT /* the first that a cancellation stopped */
};

enum { WATCHER_GROUP = SLOT(1, ONLY(KIND_WATCHER)), WATCHER_CHILD = SLOT(3, ONLY(KIND_WATCHER)) };

/* The rest of a C function whose stack holds the body. May yield. */
INTERNAL int group_start(lua_State *L, Runtime *rt);

/* The rest of a C function whose stack holds a group, a callable and its arguments. May yield. */
INTERNAL int group_spawn(lua_State *L, Runtime *rt);

/* [-1, +0, e] Cancels a group for the reason on top. */
INTERNAL void group_cancel(lua_State *L, Runtime *rt, Index group);

/* [-0, +?, e] Runs a KIND_WATCHER job. */
INTERNAL void group_run_watcher(lua_State *L, Runtime *rt, Index watcher);

#endif
