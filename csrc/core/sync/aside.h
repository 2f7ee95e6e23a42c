/*
 * A receive, a `select`, an acquire or a read that has lost a race must not take what nobody will
 * see. Nor can it be rejected, since the program may have kept its promise. So when its turn comes
 * it is *set aside*: it leaves its line or its inbox, and its scope, and stays pending. If the
 * program comes back to the promise, it *rejoins*: it begins again, as if it were new.
 */
#ifndef MICROTASK_ASIDE_H
#define MICROTASK_ASIDE_H

#include "state.h"

/* [-0, +0, e] Also the job of the next function. */
INTERNAL void aside_rejoin(lua_State *L, Runtime *rt, Index operation);

/* [-0, +0, m] For where the promise must not settle yet. Runs no finalizer. */
INTERNAL void aside_rejoin_later(lua_State *L, Runtime *rt, Index operation);

#endif
