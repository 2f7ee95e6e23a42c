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

/* [-1, +0, m] Keeps the value on top under a ticket: see `embed/tickets.c`. */
INTERNAL void loop_add_ticket(lua_State *L, Runtime *rt, lua_Integer ticket);

/* [-0, +(0|1), -] Removes and pushes that value, if the ticket is still good. */
INTERNAL bool loop_take_ticket(lua_State *L, Runtime *rt, lua_Integer ticket);

static inline LoopSettings *loop_settings(Runtime *rt) {
  return &edit_loop_state(rt)->settings;
}

#endif
