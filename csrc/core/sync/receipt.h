/*
 * A message or a permit must not be lost when a realm's job is dropped, at its time limit or
 * because it is closed. So inside a realm such a result travels as a table of values that also
 * names its origin, and is called a receipt. Unpacking the values for the user's code spends the
 * receipt. Dropping a job that holds an unspent one gives the message or the permit back, and voids
 * the receipt.
 */
#ifndef MICROTASK_RECEIPT_H
#define MICROTASK_RECEIPT_H

#include "../promise/node.h"

/* [-n, +0, m] Resolves an operation with `n` values that came from a channel's state or are a
 * permit. */
INTERNAL void receipt_fulfil(lua_State *L, Runtime *rt, Index operation, int n, Index origin);

/* [-0, +0, m] For a job that will never run. */
INTERNAL void receipt_give_back(lua_State *L, Runtime *rt, Index job);

/* [-0, +0, -] For a job whose input is a table of values: makes it a failure, if that has gone
 * back. */
INTERNAL void receipt_check_input(lua_State *L, Index job);

#endif
