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

/* The settings that scripts and hosts may change. `state.h` says what each means. */

static inline void loop_set_time_limit(Runtime *rt, double time) {
  edit_loop_state(rt)->time_limit = time;
}

static inline void loop_set_long_task_ms(Runtime *rt, double ms) {
  edit_loop_state(rt)->long_task_ms = ms;
}

static inline void loop_set_silence_ms(Runtime *rt, double ms) {
  edit_loop_state(rt)->silence_ms = ms;
}

static inline void loop_set_has_waits(Runtime *rt, bool has_waits) {
  edit_loop_state(rt)->has_waits = has_waits;
}

static inline void loop_set_host_wakes_at(Runtime *rt, double time) {
  edit_loop_state(rt)->host_wakes_at = time;
}

static inline void loop_note_watched(Runtime *rt) {
  edit_loop_state(rt)->is_watched = true;
}

static inline void loop_close_quietly(Runtime *rt) {
  edit_loop_state(rt)->is_quiet = true;
}

#endif
