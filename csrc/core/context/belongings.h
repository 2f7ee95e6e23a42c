/* The listeners and resources that end with a realm. */
#ifndef MICROTASK_BELONGINGS_H
#define MICROTASK_BELONGINGS_H

#include "realm_record.h"

/*
 * [-0, +1, m] Pushes a wrapper that calls a listener in the listener's own realm, or else in the
 * one that is current now. So what the listener opens never belongs to the realm that caused the
 * event. Once that realm has closed, the wrapper does nothing.
 */
INTERNAL void realm_push_listener(lua_State *L, Runtime *rt, Index callable);

/*
 * [-0, +0, -] Whether such a listener may hear of a failure of the realm `owner`. A realm hears of
 * its own failures and those of the realms that it has made, but not of its own being stopped. Both
 * the listener's realm and the one that added it must qualify.
 */
INTERNAL bool realm_listener_may_hear(lua_State *L, Index listener, const Realm *owner,
                                      Index reason);

/* [-1, +0, -] Takes the realm that has passed a limit, or false once that has been dealt with. */
static inline void set_overrun_realm(lua_State *L, const Runtime *rt) {
  set_root(L, rt, ROOT_OVERRUN);
}

/* [-0, +0, -] Whether the value on top is the error of ROOT_OVERRUN, whose report is yet to come.
 */
INTERNAL bool is_unreported_stop(lua_State *L, const Runtime *rt);

/* [-0, +1, -] Pushes the realm that added such a listener, or its own if the main realm did. */
INTERNAL void realm_push_owner_of_listener(lua_State *L, const Runtime *rt, Index listener);

/*
 * [-0, +0, e] Has `closer(resource)` called when the current realm closes, and also when that of
 * `callable` does, unless that index is 0. The realm does not keep the resource alive.
 */
INTERNAL void realm_own(lua_State *L, Runtime *rt, Index resource, Index closer, Index callable);

#endif
