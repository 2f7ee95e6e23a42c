/* A promise can be fulfilled with several values, which then travel as one table. */
#ifndef MICROTASK_VALUES_H
#define MICROTASK_VALUES_H

#include "node.h"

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
