/* The facts that `dump` prints: each call that waits, and the scopes that they are in. */
#ifndef MICROTASK_WAITING_H
#define MICROTASK_WAITING_H

#include "../base/runtime.h"

/* [-0, +1, m] Pushes a list of `microtask.WaitingCall`, which `types/core.lua` describes. */
INTERNAL void waiting_push_calls(lua_State *L, Runtime *rt);

/* [-0, +1, m] Pushes a `microtask.ScopeFacts`. */
INTERNAL void waiting_push_scope_facts(lua_State *L, Runtime *rt, Index scope);

/* [-0, +0, -] What a pending promise stands for, such as "a timer". */
INTERNAL const char *waiting_describe(lua_State *L, Runtime *rt, Index promise);

#endif
