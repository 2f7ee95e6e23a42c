/* A promise can be fulfilled with several values, which then travel as one table. */
#ifndef MICROTASK_VALUES_H
#define MICROTASK_VALUES_H

#include "node.h"

/* The count is at [0]. A receipt has its origin at this key: see `sync/receipt.h`. */
#define VALUES_ORIGIN (-1)

/* A receipt that has gone back has a failure at this key, which whoever still holds it gets
 * instead. */
#define VALUES_VOIDED (-2)

/* The receipt of a permit has `true` at this key once whatever waited for it has stopped waiting.
 */
#define VALUES_UNWANTED (-3)

/* [-1, +1, -] Replaces the result on top with that failure, if it has one. Returns what it then is.
 */
HOT Outcome check_voided(lua_State *L, Outcome outcome) {
  if (outcome != OUTCOME_VALUES) return outcome;
  bool is_voided = lua_rawgeti(L, -1, VALUES_VOIDED) != LUA_TNIL;
  lua_remove(L, is_voided ? -2 : -1);
  return is_voided ? OUTCOME_REJECTED : outcome;
}

/* After a receipt, a time limit waits this many instructions, so that `await` and `<close>` get it.
 */
#define RECEIPT_GRACE 2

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

/* [-0, +0, -] If a table of values is a receipt, spends it. */
INTERNAL void values_spend(lua_State *L, Index values);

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
