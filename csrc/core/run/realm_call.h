/* `realm:call` and `realm:eval`: entering a realm, and the checkpoint that may follow. */
#ifndef MICROTASK_REALM_CALL_H
#define MICROTASK_REALM_CALL_H

#include "state.h"

/* [-(n+1), +results, e] Calls a function in the realm, as an API call. Returns the count. */
INTERNAL int realm_call(lua_State *L, Runtime *rt, Index realm, int n);

/* [-0, +(0|1), e] After a call into a realm: if that was stopped, recovers and pushes why. */
INTERNAL bool realm_take_stop(lua_State *L, Runtime *rt, Index realm);

#endif
