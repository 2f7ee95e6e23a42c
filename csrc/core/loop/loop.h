/* Making a runtime with its loop, and ending it when the state closes. */
#ifndef MICROTASK_LOOP_H
#define MICROTASK_LOOP_H

#include "state.h"

/* [-0, +0, m] */
INTERNAL Runtime *loop_open(lua_State *L);

/*
 * [-0, +0, m] Counts the work that the closing state will report as left. Only the first call
 * counts, so that what the library's own clean-up queues afterwards is not blamed on the program.
 */
INTERNAL void loop_note_work_left(lua_State *L, Runtime *rt);

#endif
