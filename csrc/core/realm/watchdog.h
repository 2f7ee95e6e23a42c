/* Stopping code that will not stop: at a realm's limits, or because the host says so. */
#ifndef MICROTASK_WATCHDOG_H
#define MICROTASK_WATCHDOG_H

#include "state.h"

/* From now on, execution is terminated while the flag is set. */
INTERNAL void watchdog_allow_termination(Runtime *rt, SharedInt *request);

/* [-0, +0, -] Hears that the current realm has changed. The one before must still be alive. */
INTERNAL void watchdog_follow_context(lua_State *L, Runtime *rt);

/* [-0, +0, -] Exchanges the guest with the realm or false at `slot`. Returns the former host. */
INTERNAL const Realm *watchdog_swap_guest(lua_State *L, Runtime *rt, Index slot, const Realm *host);

/* Has a thread stop when the time has come, which may be at once. */
INTERNAL void watchdog_watch_thread(lua_State *thread, Runtime *rt);

/* The same for a call of the realm that has overrun, whose library code gets time to clean up. */
INTERNAL void watchdog_watch_unwinding(lua_State *thread, Runtime *rt);

/* Has a thread look at the current realm's memory before its next instruction. */
INTERNAL void watchdog_alert_thread(lua_State *thread, Runtime *rt);

/* The same for all that are running, if that realm has a limit. The allocator may call this. */
INTERNAL void watchdog_alert(Runtime *rt);

/* [-1, +0, m] Begins the overrun of a realm whose memory has condemned it, unless that has begun.
 */
INTERNAL void watchdog_begin_memory_overrun(lua_State *L, Runtime *rt);

/* [-1, +1, m] Replaces Lua's memory error with the current realm's, if that is to be stopped. */
INTERNAL void watchdog_explain_no_memory(lua_State *L, Runtime *rt);

/*
 * A realm with a time limit is *absent* while it calls another realm's function. That time counts
 * against it too, or a loop of such calls could freeze the host. But one slow call must not stop an
 * innocent caller, so each counts for only a share of the limit.
 */
typedef struct Absence {
  Realm *realm; /* or NULL */
  double since;
  uint64_t period;
} Absence;

INTERNAL Absence watchdog_begin_absence(const Runtime *rt);

/* Comes before the realm is the current one again. It must still be alive. */
INTERNAL void watchdog_end_absence(Runtime *rt, Absence absence);

/* [-0, +0, -] Ends a realm's overrun, and counts its time from zero. */
INTERNAL void watchdog_end_overrun(lua_State *L, Runtime *rt, Realm *realm);

/* [-0, +0, -] Lets code run again after a termination. */
INTERNAL void watchdog_end_termination(lua_State *L, Runtime *rt);

/* [-0, +0, v] */
INTERNAL void watchdog_raise_if_terminated(lua_State *L, Runtime *rt);

/* [-0, +0, v] The same, for a drain that has more to run. */
INTERNAL void watchdog_check_between_jobs(lua_State *L, Runtime *rt);

/* [-0, +1, m] Pushes the error that unwinds everything. It says where it was first needed. */
INTERNAL void watchdog_push_termination(lua_State *L, Runtime *rt);

/* Whether the realm, or one that has made it, has used its time limit within this turn. */
INTERNAL bool watchdog_has_spent_turn(const Runtime *rt, const Realm *realm);

static inline void watchdog_begin_turn(Runtime *rt, bool has_backlog) {
  edit_realm_state(rt)->watchdog.turn++;
  edit_realm_state(rt)->watchdog.is_rationing = has_backlog;
}

/* Has each realm's time counted from zero, as when a task begins. */
static inline void watchdog_begin_period(Runtime *rt) {
  edit_realm_state(rt)->watchdog.period++;
}

/* Until the overrun ends, that realm's code is stopped at once. */
static inline void watchdog_begin_unwinding(Runtime *rt) {
  edit_realm_state(rt)->watchdog.is_unwinding = true;
}

/* Only names the flag that asks for termination, or NULL for none. A signal handler may call it. */
static inline void watchdog_set_request(Runtime *rt, SharedInt *request) {
  edit_realm_state(rt)->watchdog.request = request;
}

static inline bool watchdog_is_terminating(const Runtime *rt) {
  const Watchdog *watchdog = &realm_state(rt)->watchdog;
  return watchdog->request != NULL && shared_load(watchdog->request);
}

#endif
