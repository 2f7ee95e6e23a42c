/* Async calls: making one, and starting its body on a coroutine. */
#ifndef MICROTASK_CALL_H
#define MICROTASK_CALL_H

#include "activation.h"
#include "pool.h"

/* The stack of `call_launch`. */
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

/*
 * The rest of a C function whose stack begins with the caller's context, and ends with a call or a
 * generator: runs that until it suspends, brings the context back, and returns `result`. May yield.
 */
INTERNAL int call_launch(lua_State *L, Runtime *rt, Index result);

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
