/*
 * An inbox serves a driver that has one operation at a time, again and again, as a socket has
 * reads. It does what `cancellable` and `queueCompletion` would, but makes only the promise each
 * time.
 */
#ifndef MICROTASK_INBOX_H
#define MICROTASK_INBOX_H

#include "state.h"

/* [-0, +1, m] The driver is a table with an `onCancel` method. */
INTERNAL void inbox_new(lua_State *L, Runtime *rt, Index driver);

/*
 * [-0, +1, m] Pushes the promise of a new operation, and keeps the value at `kept` alive while that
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

/* [-0, +1, -] Pushes the promise that waits, or else nil. */
INTERNAL void inbox_push_promise(lua_State *L, Index inbox);

#endif
