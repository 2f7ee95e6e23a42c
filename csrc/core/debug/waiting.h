/* The facts that `dump` prints: each call that waits, and the scopes that they are in. */
#ifndef MICROTASK_WAITING_H
#define MICROTASK_WAITING_H

#include "../base/runtime.h"

/* [-0, +1, m] Pushes a list of `microtask.WaitingCall`, which `types/core.lua` describes. */
INTERNAL void waiting_push_calls(lua_State *L, Runtime *rt);

/* [-0, +1, m] Pushes the `calls` of one listing, which holds its time and the calls found so far.
 */
INTERNAL void waiting_begin_listing(lua_State *L, const Runtime *rt);

/*
 * [-0, +1, m] Pushes a table with the traceback of an awaiting coroutine, its call's names, and how
 * long that has waited.
 */
INTERNAL void waiting_push_call(lua_State *L, Runtime *rt, Index calls, lua_State *thread);

/* [-1, +0, m] Sets the `name` and `outerName` of an entry to those of the context on top. */
INTERNAL void waiting_set_name(lua_State *L, Runtime *rt, Index entry);

/*
 * [-0, +?, m] If the top level awaits a pending promise, leaves on top that promise, the source of
 * the await and words for the promise, and returns 3. Otherwise it returns 0.
 */
INTERNAL int waiting_push_top_level(lua_State *L, Runtime *rt);

/* [-0, +1, m] Pushes a `microtask.ScopeFacts`. */
INTERNAL void waiting_push_scope_facts(lua_State *L, Runtime *rt, Index scope);

/* [-0, +1, m] Pushes a list of all the tasks that wait, on any clock. */
INTERNAL void waiting_push_tasks(lua_State *L, Runtime *rt);

#endif
