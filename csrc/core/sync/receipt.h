/*
 * A message or a permit must not be lost when a realm's job is dropped, at its time limit or
 * because it is closed. So a permit, and inside a realm a message, travels as a table of values
 * that also names its origin, and is called a receipt. Unpacking the values for the user's code
 * spends the receipt. Dropping a job that holds an unspent one gives the message or the permit
 * back, and voids the receipt.
 */
#ifndef MICROTASK_RECEIPT_H
#define MICROTASK_RECEIPT_H

#include "../promise/node.h"

/* [-0, +0, m] For a job that is dropped with its whole queue: voids it if it holds a permit. */
INTERNAL void receipt_void_permit(lua_State *L, Runtime *rt, Index job);

/* [-0, +0, m] For a job that will never run. */
INTERNAL void receipt_give_back(lua_State *L, Runtime *rt, Index job);

/* [-0, +0, -] If a job's input is a receipt that has been voided, makes it the failure. */
INTERNAL void receipt_check_input(lua_State *L, Index job);

#endif
