/*
 * Channels. A message moves only when the promises of both sides can be settled, so cancellation
 * never loses one. Nor does a lost race: see `aside.h`. Each function takes the index of a
 * channel's state: see `object.h`.
 */
#ifndef MICROTASK_CHANNEL_H
#define MICROTASK_CHANNEL_H

#include "state.h"

/* [-0, +1, m] Pushes a channel. */
INTERNAL void channel_new(lua_State *L, Runtime *rt, double capacity);

/* [-0, +?, m] Each leaves the operation's promise on top. */
INTERNAL void channel_send(lua_State *L, Runtime *rt, Index channel, Index message);
INTERNAL void channel_receive(lua_State *L, Runtime *rt, Index channel);

/* [-0, +0, m] Says whether a receiver or the buffer has taken the message. */
INTERNAL bool channel_try_send(lua_State *L, Runtime *rt, Index channel, Index message);

/* [-0, +1, m] Pushes the promise of the receiver that takes the message. With none, nil. */
INTERNAL void channel_offer(lua_State *L, Runtime *rt, Index channel, Index message);

/* [-0, +1, m] Pushes a message, or else nil. */
INTERNAL void channel_try_receive(lua_State *L, Runtime *rt, Index channel);

/* [-0, +0, -] The messages that it holds, without those of the senders that wait. */
INTERNAL lua_Integer channel_size(lua_State *L, Index channel);

/* [-0, +0, -] Whether the waitlist is one of the channel's. */
INTERNAL bool channel_has_line(lua_State *L, Index channel, const void *waitlist);

/* [-0, +?, m] Leaves a promise on top. Nobody else may hold the list of states. */
INTERNAL void channel_select(lua_State *L, Runtime *rt, Index channels);

/* [-0, +0, -] The function is given each receive that was set aside, before it waits again. */
INTERNAL void channel_set_on_rejoin(lua_State *L, Index channel, Index callback);

/* [-0, +?, e] Has a receive begin again, or a `select`, whose `source` is its list of states. */
INTERNAL void channel_rejoin(lua_State *L, Runtime *rt, Index source, Index receiver);

/* [-0, +0, m] It is safe to repeat, which is how a lack of memory is repaired. */
INTERNAL void channel_close(lua_State *L, Runtime *rt, Index channel);

/* [-0, +0, m] Takes back a message that was received. It goes ahead of all that never were. */
INTERNAL void channel_put_back(lua_State *L, Runtime *rt, Index channel, Index message);

#endif
