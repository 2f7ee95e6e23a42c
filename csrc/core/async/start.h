/*
 * The ways to start an async call. The general one is `call_create` and then `call_launch`. Most
 * calls stay in the current context and have few arguments, and those take a shorter way to the
 * same state.
 */
#ifndef MICROTASK_START_H
#define MICROTASK_START_H

#include "generator.h"

/* What `async` returns is a wrapper of this. */
INTERNAL int call_async_function(lua_State *L);

/*
 * The rest of a C function whose stack holds a callable and its arguments: starts an async call,
 * and returns its promise. `call_start_in` first pops the scope, or nil, that it belongs to.
 * Either may yield.
 */
INTERNAL int call_start(lua_State *L, Runtime *rt);
INTERNAL int call_start_in(lua_State *L, Runtime *rt, Kind kind);

/* As `call_start`, with a string below the callable, which names the call and its work. */
INTERNAL int call_start_named(lua_State *L, Runtime *rt);

/* [-0, +0, m] Whether `call_start_first` can take the callable at `first`, and its arguments. */
INTERNAL bool call_can_start_first(lua_State *L, Runtime *rt, Index first, Index last);

/*
 * [-0, +1, e] A quicker `call_create_watched`, `scope_begin` and `call_launch` in one, for a scope
 * that has just been made in the current context. `reaction` may be 0 for none. A call that
 * `may_go_ahead` is the last step of a task, and may take the head start that is on offer.
 */
INTERNAL void call_start_first(lua_State *L, Runtime *rt, Index scope, Index first, Index last,
                               Index reaction, bool may_go_ahead);

/*
 * The rest of a C function whose stack holds a generator and a value: makes a request, which is a
 * promise of the generator's answer. That joins the backlog, and starts the generator unless it is
 * busy with an earlier one. May yield.
 */
INTERNAL int generator_request(lua_State *L, Runtime *rt, RequestKind kind);

/* [-0, +0, -] Whether any `shield` has yet to end. */
INTERNAL bool shields_are_pending(lua_State *L, Runtime *rt);

#endif
