/* Semaphores. A freed permit goes straight to the oldest waiter, so nobody can jump the line. */
#ifndef MICROTASK_SEMAPHORE_H
#define MICROTASK_SEMAPHORE_H

#include "state.h"

/* [-0, +1, m] Pushes a semaphore. */
INTERNAL void semaphore_new(lua_State *L, Runtime *rt, double permits);

/* [-0, +1, m] Pushes the promise of a permit. `semaphore` is the index of the state. */
INTERNAL void semaphore_acquire(lua_State *L, Runtime *rt, Index semaphore);

/* [-0, +?, m] Gives an acquire a free permit, or else the last place in the line. */
INTERNAL void semaphore_join(lua_State *L, Runtime *rt, Index semaphore, Index operation);

/* [-0, +0, m] Gives the free permits to those that wait. It is safe to repeat. */
INTERNAL void semaphore_serve(lua_State *L, Runtime *rt, Index semaphore);

/* [-0, +0, m] Closes the permits that no code will ever get, and says whether there were any. */
INTERNAL bool permits_take_back(lua_State *L, Runtime *rt);

/* [-0, +0, m] Voids the unspent permits that a realm has asked for, when its code has been stopped.
 */
INTERNAL void grants_void_for_realm(lua_State *L, Runtime *rt, const Realm *realm);

/* [-0, +0, m] Does nothing to a permit that is closed already. */
INTERNAL void permit_close(lua_State *L, Runtime *rt, Index permit);

/* [-0, +0, -] Whether any permit that the realm has asked for is open. */
INTERNAL bool permits_are_held(lua_State *L, Index realm);

/* [-0, +0, m] Gives those back, for a closed realm. Closing one of them then does nothing. */
INTERNAL void permits_return_held(lua_State *L, Runtime *rt, Index realm);

#endif
