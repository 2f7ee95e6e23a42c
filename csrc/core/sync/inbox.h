/*
 * An inbox serves a driver that has one operation at a time, again and again, as a socket has
 * reads. It does what `cancellable` and `queueCompletion` would, but makes only the promise each
 * time. If the driver can begin one again, an abandoned operation is set aside: see `aside.h`.
 */
#ifndef MICROTASK_INBOX_H
#define MICROTASK_INBOX_H

#include "state.h"

/* [-0, +1, e] The driver is a table with an `onCancel` method, and perhaps an `onRejoin`. */
INTERNAL void inbox_new(lua_State *L, Runtime *rt, Index driver);

/* [-0, +0, e] Whether an operation waits, once one that is abandoned has been set aside. */
INTERNAL bool inbox_is_wanted(lua_State *L, Runtime *rt, Index inbox);

/*
 * [-0, +1, e] Pushes the promise of a new operation, and keeps the value at `kept` alive while that
 * waits. Pushes nil if another is waiting.
 */
INTERNAL void inbox_expect(lua_State *L, Runtime *rt, Index inbox, Index kept);

/*
 * [-?, +?, m] Has a completion fulfil the operation, with the one or two values above the inbox.
 * Says false if none waits for a value.
 */
INTERNAL bool inbox_post(lua_State *L, Runtime *rt, Index inbox);

/*
 * [-?, +0, m] Settles the operation at once, if one waits, with the values above the inbox. A
 * rejection has exactly one.
 */
INTERNAL void inbox_settle(lua_State *L, Runtime *rt, Index inbox, bool is_rejected);

/* [-0, +0, e] For an operation that was set aside, whose source is a function. */
INTERNAL void inbox_rejoin(lua_State *L, Index source, Index operation);

/* [-0, +1, -] Pushes the promise that waits, or else nil. */
INTERNAL void inbox_push_promise(lua_State *L, Index inbox);

#endif
