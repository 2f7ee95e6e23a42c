/*
 * Lua's own `resume` knows nothing of contexts, and Lua tells nobody of a yield. So a function that
 * yielded in a context of its own would leave the resumer in that context. Under that `resume` such
 * a function gets a coroutine of its own. Each *leg*, from a resume of it to its next yield, runs
 * in the function's context, and the yields are passed on from outside.
 */
#ifndef MICROTASK_PLAIN_RESUME_H
#define MICROTASK_PLAIN_RESUME_H

#include "state.h"

/* Whether a yield of `L` would go to a resumer that is not the runtime's. */
INTERNAL bool is_under_plain_resume(lua_State *L, const Runtime *rt);

/* [-0, +1, m] Pushes a function that calls `function` in the context that `place` stands for. */
typedef void (*PushInside)(lua_State *L, Runtime *rt, Index place, Index function);

/*
 * The rest of a C function whose stack holds a place, a callable and its arguments: returns what
 * the callable does. `push_closer` is for its `<close>` variables, should it be closed. May yield.
 */
INTERNAL int call_in_legs(lua_State *L, Runtime *rt, PushInside push_runner,
                          PushInside push_closer);

/* `context_call_then_restore` for a change of the AsyncLocal values, whoever has resumed `L`. */
INTERNAL int call_then_restore_locals(lua_State *L, Runtime *rt);

#endif
