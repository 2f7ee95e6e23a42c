/* The guards that `queue:scope` and `queue:suppress` give. */
#ifndef MICROTASK_GUARD_H
#define MICROTASK_GUARD_H

#include "state.h"

typedef enum GuardKind {
  GUARD_INERT, /* a scope that does not run, or any guard once it is closed */
  GUARD_RUNNING_SCOPE,
  GUARD_SUPPRESSION
} GuardKind;

/* [-0, +1, m] */
INTERNAL void guard_open(lua_State *L, Runtime *rt, Index queue, GuardKind kind);

/* [-0, +0, e] */
INTERNAL void guard_close(lua_State *L, Runtime *rt, Index guard);

#endif
