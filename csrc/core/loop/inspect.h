/* Saying what is still waiting. */
#ifndef MICROTASK_INSPECT_H
#define MICROTASK_INSPECT_H

#include "state.h"

/* [-0, +1, e] `inspect`. Given a root scope and not 0, lists only what keeps that one busy. */
INTERNAL void inspect_push(lua_State *L, Runtime *rt, Index root);

/* [-0, +1, e] Pushes an error that says where the caller is, and quotes what is waiting. */
INTERNAL void inspect_push_error(lua_State *L, Runtime *rt, const char *name, const char *message);

/*
 * [-0, +0, m] Cancels the ticks, timers, immediates and frames that keep a root scope busy. With 0,
 * the plain callbacks that were set inside any scope.
 */
INTERNAL void inspect_cancel_tasks(lua_State *L, Runtime *rt, Index root);

/* [-0, +0, m] Whether a timer would keep the loop alive, if its clock were not paused. */
INTERNAL bool inspect_finds_paused_timer(lua_State *L, Runtime *rt);

#endif
