/*
 * What cancellation does to a member that waits for a promise, which is called the source.
 *
 * The node on the source's list is called the waiter. It is the member itself, except that a
 * generator waits on behalf of its request. To end a wait, the waiter is taken off the list and
 * queued with the cancellation as its input. A wait that begins after the cancellation is called
 * late, and is ended by a timer.
 */
#ifndef MICROTASK_WAIT_H
#define MICROTASK_WAIT_H

#include "activation.h"

/*
 * [-0, +0, m] If the member is cancelled already, begins a late wait and returns true. `source` is
 * 0 for plain values, which with `spares_values` are only delayed.
 */
INTERNAL bool wait_begin_late(lua_State *L, Runtime *rt, Index member, Index waiter, Index source,
                              bool spares_values);

/*
 * [-0, +0, m] For a call that awaits inside a bound function of another realm. Has the await raise
 * when that realm closes. If it has already, begins a late wait and returns true. `source` is 0 for
 * plain values.
 */
INTERNAL bool wait_begin_visiting(lua_State *L, Runtime *rt, Index call, Index source);

/* [-0, +0, -] For the running call, once that await is over. */
INTERNAL void wait_end_visiting(lua_State *L, const Runtime *rt);

/* [-0, +?, m] Runs a ROLE_ADOPT job. */
INTERNAL void wait_run_adoption(lua_State *L, Runtime *rt, Index job);

/* [-0, +0, m] Ends a cancelled member's wait, unless its source is cleaning up or is a shield. */
INTERNAL void wait_interrupt(lua_State *L, Runtime *rt, Index member, Index failure);

/* [-0, +0, m] Calls `action(subject)` after the delay of a late wait, which is a millisecond. */
INTERNAL void wait_delay(lua_State *L, Runtime *rt, lua_CFunction action, Index subject);

/*
 * [-0, +0, m] Ends a member's wait, if it has one, and drops the coroutine that was working on it.
 * A generator is marked `is_given_up`, and answers later requests as one that has ended.
 */
INTERNAL void wait_abandon(lua_State *L, Index member);

/* [-0, +1, m] Pushes the failure of a call whose coroutine `coroutine.close` has ended. */
INTERNAL void push_closed_failure(lua_State *L, Runtime *rt);

#endif
