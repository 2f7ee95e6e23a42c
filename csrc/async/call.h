/* Async calls: making one, and starting its body on a coroutine. */
#ifndef MICROTASK_CALL_H
#define MICROTASK_CALL_H

#include "activation.h"

/* The stack of `call_launch`. */
enum { LAUNCH_CONTEXT = 1, LAUNCH_RESULT, LAUNCH_CALL };

/* [-0, +0, v] Raises an error if one more nested call would be too many. */
INTERNAL void call_check_depth(lua_State *L, const Runtime *rt);

/* What `async` returns is a wrapper of this. */
INTERNAL int call_async_function(lua_State *L);

/*
 * The rest of a C function whose stack holds a callable and its arguments: starts an async call,
 * and returns its promise. `call_start_in` first pops the scope, or nil, that it belongs to.
 * Either may yield.
 */
INTERNAL int call_start(lua_State *L, Runtime *rt);
INTERNAL int call_start_in(lua_State *L, Runtime *rt, Kind kind);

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

/* [-0, +0, m] Whether `call_start_first` can take the callable at `first`, and its arguments. */
INTERNAL bool call_can_start_first(lua_State *L, Runtime *rt, Index first, Index last);

/*
 * [-0, +1, e] A quicker `call_create_watched`, `scope_begin` and `call_launch` in one, for a scope
 * that has just been made in the current context. `reaction` must be on top.
 */
INTERNAL void call_start_first(lua_State *L, Runtime *rt, Index scope, Index first, Index last,
                               Index reaction);

#endif
