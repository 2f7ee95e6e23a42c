/*
 * The only decisions that depend on which functions are on a stack. Lua offers no other way to make
 * them, and each says below what happens when it guesses wrong. They look for Lua's own `pcall` and
 * `xpcall`, which any wrapper must call in the end, and never for the globals of those names.
 */
#ifndef MICROTASK_STACK_WALK_H
#define MICROTASK_STACK_WALK_H

#include "runtime.h"

/* Lua takes this text for its own memory error, for which it calls no message handler. */
#define MEMORY_ERROR "not enough memory"

/* [-0, +0, m] */
INTERNAL void stack_walk_open(lua_State *L, Runtime *rt);

/* [-0, +0, -] Whether the frame is one where the runtime began to run jobs or tasks. */
INTERNAL bool is_boundary(const Runtime *rt, lua_State *thread, lua_Debug *frame);

/* The level on the main thread at which the top level's own frames begin. */
INTERNAL int top_level_start(const Runtime *rt);

/*
 * [-0, +0, -] Whether a script would catch an error. A host's `lua_pcall` cannot be seen, so it
 * gets an UncaughtError, which still holds the reason. A stack too deep to search is taken to have
 * one.
 */
INTERNAL bool has_protected_call(lua_State *L, const Runtime *rt);

/*
 * [-0, +0, -] Whether the function at a level was called as `module:function()`: its first argument
 * is a table that holds it. This only adds a hint to an error.
 */
INTERNAL bool is_called_on_its_table(lua_State *L, int level);

/*
 * [-0, +0, -] Clears the control variable of the generic `for` that has called the function at
 * level 1 with `state`. `place` is what it returned for that loop before, or 0. Stripped code has
 * no names to tell a loop by, so it is left alone, and keeps its last item until the next.
 */
INTERNAL int clear_control_variable(lua_State *L, Index state, int place);

/* [-0, +0, -] Whether any Lua function is running on the thread. */
INTERNAL bool is_under_script(lua_State *L);

/*
 * [-1, +0, v] Raises the error on top from a debug hook, without calling an `xpcall`'s message
 * handler. That would run with hooks off, where nothing could stop it.
 */
INTERNAL int raise_past_handler(lua_State *L, Runtime *rt);

/* [-1, +1, m] Replaces a caught error with the one that `raise_past_handler` was given. */
INTERNAL void restore_raised_error(lua_State *L, Runtime *rt);

/* Lua's own memory error goes to this function first, which may replace it: [-1, +1, m]. */
static inline void set_explainer_of_no_memory(Runtime *rt,
                                              void (*explain)(lua_State *, Runtime *)) {
  rt->explain_no_memory = explain;
}

/* [-0, +0, -] For when the error of `raise_past_handler` has been dealt with. */
static inline void forget_raised_error(lua_State *L, const Runtime *rt) {
  clear_root(L, rt, ROOT_RAISED_PAST_HANDLER);
}

#endif
