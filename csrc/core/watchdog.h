/* Stopping code that will not stop: at a realm's time limit, or because the host says so. */
#ifndef MICROTASK_WATCHDOG_H
#define MICROTASK_WATCHDOG_H

#include "runtime.h"

INTERNAL void watchdog_limit(Runtime *rt, Realm *realm, double ms);

/* From now on, execution is terminated while the flag is set. */
FOR_HOSTS void watchdog_obey(Runtime *rt, atomic_bool *request);

/* [-0, +0, -] Hears that the context has changed. The one before must still be alive. */
INTERNAL void watchdog_follow_context(lua_State *L, Runtime *rt);

/* [-0, +1, m] Drops what the realm that has overrun had queued, and pushes its failure. */
INTERNAL void watchdog_take_overrun(lua_State *L, Runtime *rt);

/* [-0, +0, e] After a job or a task: raises a termination, or reports an overrun and says so. */
INTERNAL bool watchdog_report(lua_State *L, Runtime *rt);

/* [-0, +0, v] */
INTERNAL void watchdog_raise_if_terminated(lua_State *L, Runtime *rt);

/* [-0, +0, v] The same, for a drain that has more to run. */
INTERNAL void watchdog_check_between_jobs(lua_State *L, Runtime *rt);

/* [-0, +1, m] Pushes the error that unwinds everything. It says where it was first needed. */
INTERNAL void watchdog_push_termination(lua_State *L, Runtime *rt);

/* [-0, +0, m] Ends a termination, and drops what would have kept the same drain going. */
FOR_HOSTS void watchdog_recover(lua_State *L, Runtime *rt);

static inline bool watchdog_is_terminating(const Runtime *rt) {
  return rt->watchdog.request != NULL && atomic_load(rt->watchdog.request);
}

#endif
