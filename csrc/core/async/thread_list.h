/*
 * How `inspect` finds every suspended call. Each coroutine goes on a weak list when it is made,
 * which costs a call nothing once the coroutine is pooled. A scope with many members is called
 * crowded. It lists its calls anyway, so to save memory their coroutines stay unlisted, and the
 * scope itself is noted instead.
 */
#ifndef MICROTASK_THREAD_LIST_H
#define MICROTASK_THREAD_LIST_H

#include "scope.h"

/* [-0, +0, m] Lists the new coroutine on top, unless `call` is about to join a crowded scope. */
INTERNAL void thread_list_note_new(lua_State *L, Runtime *rt, Node *call);

/* [-0, +0, m] Adds the coroutine on top, which was left off for `call`. Runs no finalizer. */
INTERNAL void thread_list_add_late(lua_State *L, Runtime *rt, Node *call);

/* [-0, +0, m] Adds all that were left off for a scope, which is about to end. */
INTERNAL void thread_list_add_members(lua_State *L, Runtime *rt, Index scope);

/* [-0, +1, m] Pushes a list of the coroutines. */
INTERNAL void thread_list_push_all(lua_State *L, Runtime *rt);

/* [-0, +0, m] Called once in each collection. */
INTERNAL void thread_list_trim(lua_State *L, Runtime *rt);

#endif
