/*
 * An async call is one run of an async function. It is a member, it is its own promise, and it has
 * a coroutine from `pool.h`. This file makes a call and loads its coroutine, and `resume.h` runs
 * it. The body runs under a protected call, which turns an error into a failure with its frames.
 */
#ifndef MICROTASK_CALL_H
#define MICROTASK_CALL_H

#include "activation.h"
#include "pool.h"

/* What stands for a count of arguments when there is nothing to resume. */
#define NOT_READY (-1)

/* The stack of a C function that makes a call, and then ends with `call_launch`. */
enum { LAUNCH_CONTEXT = 1, LAUNCH_RESULT, LAUNCH_CALL };

/* [-0, +0, v] Raises an error if one more nested call would be too many. */
INTERNAL void call_check_depth(lua_State *L, const Runtime *rt);

/*
 * [-(n+1), +1, m] Enters the realm of the callable below `n` arguments, and replaces them with a
 * call that has not started. If `realm_refuses_entry`, that is a rejected promise instead.
 */
INTERNAL void call_create(lua_State *L, Runtime *rt, Kind kind, int n);

/*
 * [-0, +1, m] The same, in `scope`, for the callable at `first` and its arguments up to `last`. The
 * new call gets `reaction`, so that whoever starts it has nothing left to do once it runs.
 */
INTERNAL void call_create_watched(lua_State *L, Runtime *rt, Index scope, Index first, Index last,
                                  Index reaction);

/* [-(n+1), +0, m] Gives a call a coroutine that will run the callable below `n` arguments. */
INTERNAL void call_load(lua_State *L, Runtime *rt, Index call, int n);

/* What a call's coroutine runs. Its stack holds the catcher, the callable and the arguments. */
INTERNAL int call_run_body(lua_State *L);

/* [-0, +1, m] Pushes a coroutine that is ready for a callable and its arguments. */
HOT lua_State *push_body_thread(lua_State *L, Runtime *rt, Node *call) {
  lua_State *thread = pool_take(L, rt, call);
  lua_pushcfunction(thread, call_run_body);
  push_root(thread, rt, ROOT_CATCHER);
  return thread;
}

#endif
