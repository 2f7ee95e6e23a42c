/* Cleaning up after the watchdog has stopped something, so that the state stays usable. */
#ifndef MICROTASK_RECOVERY_H
#define MICROTASK_RECOVERY_H

#include "state.h"

/*
 * [-0, +1, e] Drops what the realm that has overrun had queued, and pushes its failure. One that
 * has passed its memory limit is closed too.
 */
INTERNAL void recovery_take_overrun(lua_State *L, Runtime *rt);

/*
 * [-0, +0, e] After a job or a task, whose error is on top unless it was `ok`: raises a
 * termination, or reports an overrun. Returns false if that error still needs a report.
 */
INTERNAL bool recovery_conclude(lua_State *L, Runtime *rt, bool ok);

/*
 * Whether a realm was stopped where no job's end has reported it, as in a listener or a call's
 * first run. Conclude that before the rejections, so that those which only repeat it are not
 * reported.
 */
static inline bool recovery_is_due(const Runtime *rt) {
  return realm_state(rt)->watchdog.overrun != NULL;
}

/* [-0, +0, m] `queue_terminate`, after which the permits that its jobs held go back. */
INTERNAL void recovery_terminate_queue(lua_State *L, Runtime *rt, Index queue);

/* [-0, +0, m] Ends a termination, and drops what would have kept the same drain going. */
INTERNAL void recovery_end_termination(lua_State *L, Runtime *rt);

#endif
