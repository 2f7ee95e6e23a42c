/* What reaches the loop from outside: signals, and the host's wish to terminate. */
#ifndef MICROTASK_INTERRUPT_H
#define MICROTASK_INTERRUPT_H

#include "state.h"

/*
 * [-1, +0, v] Has the listener on top called with the name of each signal. Only the command does
 * this. Until it is done again, a second signal that asks for a stop ends the process.
 */
INTERNAL void interrupt_listen(lua_State *L, Runtime *rt);

/* The script is stopping itself, so the next signal that asks for a stop is the second. */
INTERNAL void interrupt_note_stop(void);

INTERNAL bool interrupt_is_listening(const Runtime *rt);

/* [-0, +0, e] After a blocking call: raises the stop that a signal has asked for meanwhile. */
INTERNAL void interrupt_raise(lua_State *L, Runtime *rt);

/* [-0, +0, e] */
INTERNAL void interrupt_check(lua_State *L, Runtime *rt);

INTERNAL void interrupt_forget(const Runtime *rt);

#endif
