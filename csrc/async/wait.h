/* How a member waits for a promise, and what cancellation does to that wait. */
#ifndef MICROTASK_WAIT_H
#define MICROTASK_WAIT_H

#include "../base/runtime.h"

/* [-0, +0, m] Has `waiter` run for the member when `source` settles, or when it gives up. */
INTERNAL void wait_begin(lua_State *L, Runtime *rt, Index member, Index waiter, Index source);

/* [-0, +0, m] The same for plain values. With `is_spared`, cancellation only delays them. */
INTERNAL void wait_for_tick(lua_State *L, Runtime *rt, Index member, Index waiter, bool is_spared);

/* [-0, +0, m] Hears that the member follows a thenable, through the ROLE_THENABLE `job`. */
INTERNAL void wait_for_thenable(lua_State *L, Runtime *rt, Index member, Index job);

/* [-0, +0, m] Ends a cancelled member's wait with `failure`, unless it should be patient. */
INTERNAL void wait_interrupt(lua_State *L, Runtime *rt, Index member, Index failure);

/* [-0, +0, m] Interrupts a member that began after its cancellation, a millisecond from now. */
INTERNAL void wait_interrupt_later(lua_State *L, Runtime *rt, Index member);

/* [-0, +0, -] Withdraws the member's waiter, if it is waiting. */
INTERNAL void wait_withdraw(lua_State *L, Index member);

#endif
