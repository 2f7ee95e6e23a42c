/* What reaches the loop from outside: Ctrl-C, and the host's wish to terminate. */
#ifndef MICROTASK_INTERRUPT_H
#define MICROTASK_INTERRUPT_H

#include "state.h"

/* [-1, +0, v] Takes over the next SIGINT for the listener on top. Only the command does this. */
INTERNAL void interrupt_listen(lua_State *L, Runtime *rt);

/* [-0, +0, e] */
INTERNAL void interrupt_check(lua_State *L, Runtime *rt);

INTERNAL void interrupt_forget(const Runtime *rt);

#endif
