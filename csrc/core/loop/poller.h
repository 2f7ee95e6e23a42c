/* Waiting: on the poller once luv is loaded, and until then on the system. */
#ifndef MICROTASK_POLLER_H
#define MICROTASK_POLLER_H

#include "state.h"

/* [-1, +0, -] Makes the table on top the poller. */
INTERNAL void poller_set(lua_State *L, Runtime *rt, int descriptor);

/* [-0, +0, e] Makes luv the poller if it has been loaded, and says whether there is one. */
INTERNAL bool poller_find(lua_State *L, Runtime *rt);

/* [-0, +0, e] Whether I/O keeps the loop alive. */
INTERNAL bool poller_is_alive(lua_State *L, Runtime *rt);

/* [-0, +0, e] `ms`, or the time until the poller or the real clock has work, if that is less. */
INTERNAL double poller_shorten(lua_State *L, Runtime *rt, double ms);

/* [-0, +0, e] Only waits, for one more descriptor too, and says whether that one has input. */
INTERNAL bool poller_sleep(lua_State *L, Runtime *rt, double ms, int descriptor);

/* [-0, +0, e] Lets I/O make progress, and waits for it up to `ms`, which may be infinite. */
INTERNAL void poller_wait(lua_State *L, Runtime *rt, double ms);

#endif
