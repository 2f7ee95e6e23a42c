/* The `resolve` and `reject` functions, and the callbacks that are handed them. */
#ifndef MICROTASK_RESOLVERS_H
#define MICROTASK_RESOLVERS_H

#include "promise.h"

/* [-0, +2, m] Pushes a pair of resolving functions for a promise, or for a thenable's job. */
INTERNAL void promise_push_resolvers(lua_State *L, Runtime *rt, Index owner);

/* [-1, +0, m] Takes an executor's or a thenable's failure, which counts only if it comes first. */
INTERNAL void reject_unless_resolved(lua_State *L, Runtime *rt, Index owner, Index promise);

/* [-0, +2, e] `Promise.new`. The promise is on top. */
INTERNAL void promise_execute(lua_State *L, Runtime *rt, Index executor);

/* [-(n+1), +1, e] `Promise.try`. */
INTERNAL void promise_try(lua_State *L, Runtime *rt, int n);

/* [-0, +0, e] Runs a KIND_THENABLE job. */
INTERNAL void thenable_run(lua_State *L, Runtime *rt, Index job);

#endif
