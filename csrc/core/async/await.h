/*
 * `await` inside an async call. The call itself goes on the promise's list, or straight into the
 * queue if the result is there, and its coroutine yields. Nothing is allocated. What it waits for
 * stays first in the suspended frame, where the continuation and cancellation both find it.
 *
 * A job resumes a call in the context that the call began in. An await in any other context, such
 * as inside `AsyncLocal:run`, keeps that one in its frame too, and enters it again when it goes on.
 * The frame of one whose promise is pending ends with the time when it began, for `dump`.
 */
#ifndef MICROTASK_AWAIT_H
#define MICROTASK_AWAIT_H

#include "activation.h"

/* The rest of a C function that runs in an async call: awaits its whole stack. Yields. */
INTERNAL int await_arguments(lua_State *L, Runtime *rt, Activation *active);

/*
 * The same for a generator's own awaits, where a plain value arrives even after cancellation.
 * `next` goes on with `await_take`.
 */
INTERNAL int await_then(lua_State *L, Runtime *rt, lua_KFunction next);

/* [-?, +n, v] Leaves the awaited values as the whole stack, or raises the reason. */
INTERNAL int await_take(lua_State *L, Runtime *rt, lua_KContext frame);

/* Goes back to sleep, in a continuation that `coroutine.resume` has run by hand. */
INTERNAL int await_again(lua_State *L, lua_KContext frame, lua_KFunction next);

/* [-?, +1, m] If the first value is a promise or a thenable, leaves just a promise of it. */
INTERNAL Node *await_find_promise(lua_State *L, Runtime *rt);

/* [-0, +0, v] Raises the error that says why `name` cannot suspend here. */
INTERNAL int await_refuse(lua_State *L, const Runtime *rt, const char *name);

#endif
