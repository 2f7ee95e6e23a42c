/*
 * The permits that have been granted, and that no code has got yet. Such a permit cannot be in a
 * `<close>` variable, so the runtime must notice when its `await` will never come.
 *
 * Each is listed, and its receipt is listed weakly beside it: see `receipt.h`. Until the receipt is
 * spent, the permit has the runtime's address as a key. Nearly all are spent by the end of the
 * drain, which is when the rest are looked at.
 */
#ifndef MICROTASK_GRANTS_H
#define MICROTASK_GRANTS_H

#include "state.h"

/* A permit's receipt has one value, and after it the context and the call, if any, that asked. */
enum { GRANT_PERMIT = 1, GRANT_CONTEXT, GRANT_CALL };

/* [-0, +0, m] Makes room for one more. Runs no finalizer. */
INTERNAL void grants_reserve(lua_State *L, Runtime *rt);

/* [-0, +0, -] */
INTERNAL void grants_add(lua_State *L, Runtime *rt, Index receipt);

/* [-0, +0, m] Runs no finalizer. */
INTERNAL void grants_forget_spent(lua_State *L, Runtime *rt);

/* [-0, +2, -] Pushes a permit, and its receipt unless that was collected. Says if it is unspent. */
INTERNAL bool grants_push(lua_State *L, const Runtime *rt, lua_Integer place);

/* [-0, +?, m] Says whether the permit must go back. `is_needed` is whether others wait for one. */
INTERNAL bool grant_void_if_lost(lua_State *L, Runtime *rt, Index receipt, bool is_needed);

/* [-0, +0, m] Voids those that a realm has asked for, when its code has been stopped. */
INTERNAL void grants_void_for_realm(lua_State *L, Runtime *rt, const Realm *realm);

#endif
