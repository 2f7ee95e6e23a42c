/*
 * A roll call has the other states of the process, such as workers, say on stderr what they are
 * doing. One that waits answers in a task, and one that spins in the sampler's hook. Neither is
 * stopped, and no call of the system's is cut short, so a state that is stuck in C stays silent.
 */
#ifndef MICROTASK_ROLL_CALL_H
#define MICROTASK_ROLL_CALL_H

#include "state.h"

/*
 * [-1, +0, v] Puts the state on the roll, until it closes. The function on top gives its answer. It
 * is called with the traceback of the program's code that is running, or else with nothing.
 * `if_silent` is written if it does not answer.
 */
INTERNAL void roll_call_join(lua_State *L, Runtime *rt, const char *if_silent);

INTERNAL void roll_call_leave(const Runtime *rt);

/* Blocks until all the others have answered, or for a bounded time. */
INTERNAL void roll_call_take(const Runtime *rt);

#endif
