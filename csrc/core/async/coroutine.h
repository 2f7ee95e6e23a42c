/*
 * Resuming and closing a program's own coroutines, so that they can await.
 *
 * An await in such a coroutine is an ordinary one: it says in the call's activation why it
 * suspends, and yields. Each `resume` on the way sees that, keeps its coroutine in a relay frame,
 * and yields in turn. When the call is resumed, each relay resumes its coroutine again. So the
 * call's resumer cannot tell any difference, and neither can the queue.
 */
#ifndef MICROTASK_COROUTINE_H
#define MICROTASK_COROUTINE_H

#include "state.h"

/* [-0, +0, m] */
INTERNAL void coroutines_open(lua_State *L, Runtime *rt);

/* The rest of `resume`, whose first argument is `coroutine`. May yield. */
INTERNAL int coroutine_resume(lua_State *L, Runtime *rt, lua_State *coroutine);

/* What `wrap` returns. As in Lua's own, upvalue 1 is the coroutine. Upvalue 2 is the runtime. */
INTERNAL int coroutine_call_wrapped(lua_State *L);

/* The rest of `close`, whose first argument is `coroutine`. On Lua 5.5 there may be none. */
INTERNAL int coroutine_close(lua_State *L, Runtime *rt, lua_State *coroutine);

/* [-0, +0, m] What `coroutine.status` says. */
INTERNAL const char *coroutine_status(lua_State *L, const Runtime *rt, lua_State *coroutine);

#endif
