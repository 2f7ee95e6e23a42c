/*
 * Which clock a context follows. `clock:run` leaves a choice among the AsyncLocal values, under a
 * key that no program has, so it travels as they do and costs other programs nothing. A realm may
 * have a clock of its own, which hides a choice that was made outside that realm.
 */
#ifndef MICROTASK_CLOCK_CHOICE_H
#define MICROTASK_CLOCK_CHOICE_H

#include "context.h"

/* [-1, +1, -] Replaces a context with its clock, or with nil and NULL for the program's. */
INTERNAL Clock *context_replace_with_clock(lua_State *L, const Runtime *rt);

/* [-0, +1, -] The same for the current context. */
static inline Clock *context_push_clock(lua_State *L, const Runtime *rt) {
  context_push(L, rt);
  return context_replace_with_clock(L, rt);
}

/* [-0, +0, m] Has the current context follow a clock, or with nil the program's, for a call. */
INTERNAL void context_choose_clock(lua_State *L, Runtime *rt, Index clock, Index callable);

/* [-2, +1, m] Replaces two contexts with the lower, which takes the upper's choice if it has one.
 */
INTERNAL void context_take_clock_choice(lua_State *L, Runtime *rt);

/* [-1, +1, m] Replaces a context with one that has no choice. */
INTERNAL void context_drop_clock_choice(lua_State *L, Runtime *rt);

/* [-1, +0, -] Gives a realm the clock on top, or with nil none. */
INTERNAL void realm_set_clock(lua_State *L, Index realm);

/* The program has made a clock. Until then nothing looks for one. */
static inline void contexts_expect_clocks(Runtime *rt) {
  edit_context_state(rt)->has_clocks = true;
}

#endif
