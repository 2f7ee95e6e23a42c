/* Stopping code that will not stop: at a realm's time limit, or because the host says so. */
#ifndef MICROTASK_WATCHDOG_H
#define MICROTASK_WATCHDOG_H

#include "runtime.h"

INTERNAL void watchdog_limit(Runtime *rt, Realm *realm, double ms);

/* [-0, +0, -] Hears that the context has changed. The one before must still be alive. */
INTERNAL void watchdog_follow_context(lua_State *L, Runtime *rt);

/* [-0, +0, -] Has a thread look up from its work now and then. */
INTERNAL void watchdog_arm(lua_State *thread, Runtime *rt);

/* [-0, +1, m] Drops what the realm that has overrun had queued, and pushes its failure. */
INTERNAL void watchdog_take_overrun(lua_State *L, Runtime *rt);

/* [-0, +0, e] After a job or a task: raises a termination, or reports an overrun and says so. */
INTERNAL bool watchdog_report(lua_State *L, Runtime *rt);

/* [-0, +0, v] */
INTERNAL void watchdog_raise_if_terminated(lua_State *L, Runtime *rt);

static inline bool watchdog_is_terminating(const Runtime *rt) {
  return rt->watchdog.request != NULL && atomic_load(rt->watchdog.request);
}

#endif
