/* A promise can be fulfilled with several values, which then travel as one table. */
#ifndef MICROTASK_VALUES_H
#define MICROTASK_VALUES_H

#include "node.h"

/*
 * The count is at [0], unless the table is a plain sequence. A receipt always has its count, and
 * has its origin at this key: see `sync/receipt.h`. The result of `Promise.all` or `allSettled`
 * over permits is a receipt too. Its origin is the list of theirs, which are its *parts*, and
 * whatever is done to it is done to them.
 */
#define VALUES_ORIGIN (-1)

/*
 * A receipt that has gone back has a failure at this key, which whoever still holds it gets
 * instead. Until then one with parts has those here, since any of them may go back.
 */
#define VALUES_VOIDED (-2)

/* The receipt of a permit has `true` at this key while whatever waited for it has stopped. */
#define VALUES_UNWANTED (-3)

/* [-1, +1, -] Replaces parts with the failure of one, and lets the rest go, or else with nil. */
INTERNAL bool values_find_voided_part(lua_State *L);

/* [-1, +1, -] Replaces the result on top with that failure, if any. Returns what it then is. */
HOT Outcome check_voided(lua_State *L, Outcome outcome) {
  if (outcome != OUTCOME_VALUES) return outcome;
  int type = lua_rawgeti(L, -1, VALUES_VOIDED);
  bool is_voided = type != LUA_TNIL && (type != LUA_TTABLE || values_find_voided_part(L));
  lua_remove(L, is_voided ? -2 : -1);
  return is_voided ? OUTCOME_REJECTED : outcome;
}

/* Has a time limit wait two instructions, so that a permit can reach its `<close>` variable. */
static inline void receipt_begin_grace(Runtime *rt) {
  edit_promise_state(rt)->receipt_grace = 2;
}

/* Uses up one of those, if any is left. */
static inline bool receipt_take_grace(Runtime *rt) {
  if (promise_state(rt)->receipt_grace == 0) return false;
  edit_promise_state(rt)->receipt_grace--;
  return true;
}

/* [-0, +(0|1), -] Removes and pushes the origin of a table of values, if it has one. */
INTERNAL bool values_take_origin(lua_State *L, Index values);

/* [-0, +0, -] Whether a table of values is the unspent receipt of a permit. */
INTERNAL bool values_hold_permit(lua_State *L, Index values);

/* [-0, +0, m] Does nothing to any other table of values. */
INTERNAL void values_mark_unwanted(lua_State *L, Index values, bool is_unwanted);

/* [-0, +0, m] Gives a receipt the failure that says why it goes back. */
INTERNAL void values_void(lua_State *L, Runtime *rt, Index values, const char *cause);

/* [-0, +1, m] Pushes a table for `n` values, with room for `room` of them and for an origin. */
INTERNAL void values_new(lua_State *L, int n, int room);

/* [-0, +0, m] Adds a permit's receipt, or the parts of one that has some, to a list of parts. */
INTERNAL void values_add_part(lua_State *L, Index parts, Index receipt);

/* [-0, +1, m] Pushes a receipt with one value and those parts. */
INTERNAL void values_new_with_parts(lua_State *L, Index value, Index parts);

/* [-n, +1, m] Replaces the `n` values on top with a table of them. */
INTERNAL void pack_values(lua_State *L, int n);

/* [-1, +n, m] Replaces a table of values with the values. */
INTERNAL int unpack_values(lua_State *L);

/* [-1, +n, m] Replaces a fulfilled promise's result with its values. */
HOT int expand_result(lua_State *L, Outcome outcome) {
  if (outcome == OUTCOME_ONE_VALUE) return 1;
  if (outcome == OUTCOME_VALUES) return unpack_values(L);
  lua_pop(L, 1);
  return 0;
}

#endif
