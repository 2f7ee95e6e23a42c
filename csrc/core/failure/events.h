/*
 * The listeners of `on`, of promise hooks and of the tracer, and the reports of failures that go to
 * them. The two are one file because they call each other: a listener's own failure is reported.
 */
#ifndef MICROTASK_EVENTS_H
#define MICROTASK_EVENTS_H

#include "state.h"

typedef enum Event {
  EVENT_UNCAUGHT_ERROR,
  EVENT_UNHANDLED_REJECTION,
  EVENT_REJECTION_HANDLED,
  EVENT_BEFORE_EXIT,
  EVENT_LONG_TASK,
  EVENT_STARVATION,
  EVENT_SUPPRESSED_ERROR,
  /* The rest are observations. A listener for any of them turns the fast paths off. */
  EVENT_INIT,
  EVENT_SETTLED,
  EVENT_BEFORE,
  EVENT_AFTER,
  EVENT_STEP, /* the tracer's */
  EVENT_COUNT
} Event;

/* [-0, +0, m] */
INTERNAL void events_open(lua_State *L, Runtime *rt);

/* [-0, +1, m] Adds a listener, and pushes a function that removes it. */
INTERNAL void events_listen(lua_State *L, Runtime *rt, Event event, Index listener);

/* [-n, +0, e] Calls the event's listeners with the `n` values on top. */
INTERNAL void events_emit(lua_State *L, Runtime *rt, Event event, int n);

/*
 * [-2, +0, e] Calls each listener with a copy of one of two tables. Those that may hear of the
 * failures of `owner` get the first, which must keep that realm alive, and the rest the second.
 */
INTERNAL void events_emit_facts(lua_State *L, Runtime *rt, Event event, const Realm *owner);

/* [-0, +0, m] Whether any listener of the event may hear of this failure. See `origin.h`. */
INTERNAL bool failure_is_heard(lua_State *L, Runtime *rt, Index failure, Event event);

/* [-n, +0, e] Calls those that may, with the AsyncLocal values of the code that raised it. */
INTERNAL void events_emit_failure(lua_State *L, Runtime *rt, Event event, Index failure, int n);

/* [-1, +1, m] Adds a listener to the list on top, until its realm closes. Leaves its remover. */
INTERNAL void events_add_to_list(lua_State *L, Runtime *rt, Index listener);

/* [-(n+1), +0, e] Calls each listener of the list on top with the `n` values below it. */
INTERNAL void events_call_list(lua_State *L, Runtime *rt, int n);

/* [-1, +0, e] Gives a callback's failure to the `uncaughtError` listeners, or else raises it. */
INTERNAL void report_uncaught(lua_State *L, Runtime *rt);

/* [-1, +0, e] Gives a failure to the `suppressedError` listeners or to stderr, once. */
INTERNAL void report_suppressed(lua_State *L, Runtime *rt);

/* [-0, +0, v] Raises an UncaughtError whose text has the failure's traceback. */
INTERNAL int raise_uncaught(lua_State *L, Runtime *rt, Index failure, const char *preface);

/* [-(n+1), +(results|1), m] Calls a function that may not await. On error pushes a failure. */
INTERNAL bool call_callback(lua_State *L, Runtime *rt, int n, int results, const char *what);

HOT bool events_heard(const Runtime *rt, Event event) {
  return (failure_state(rt)->listened >> event) & 1U;
}

/*
 * The rest is what promise hooks and the tracer hear. Call these only under FEATURE_OBSERVED. Each
 * is [-0, +0, m] unless noted. A listener's own work is not observed, and its errors are reported,
 * not raised. The tracer hears steps: a name, and some values, to which `debug/steps.c` adds
 * details.
 */

INTERNAL void observe_init(lua_State *L, Runtime *rt, Index promise, Index parent);
INTERNAL void observe_settled(lua_State *L, Runtime *rt, Index promise);

/* Whether the tracer would hear a step now. */
INTERNAL bool observe_wants_steps(const Runtime *rt);
INTERNAL bool observe_has_hooks(const Runtime *rt);

/* [-n, +0, m] */
INTERNAL void observe_step(lua_State *L, Runtime *rt, const char *step, int n);

/* A step that is about one call or queue. */
INTERNAL void observe_subject(lua_State *L, Runtime *rt, const char *step, Index subject);

/* The step "waits": what a new promise stands for. `detail` may be 0. */
INTERNAL void observe_wait(lua_State *L, Runtime *rt, Index promise, const char *what,
                           Index detail);

/* A step that is about a job. */
INTERNAL void observe_job(lua_State *L, Runtime *rt, const char *step, Index queue, Index job);

/* The step "failed": a failure is about to be reported as this event. */
INTERNAL void observe_failure(lua_State *L, Runtime *rt, Index failure, Event event);

/* [-n, +0, m] Calls the listeners of an observation. */
INTERNAL void observe_event(lua_State *L, Runtime *rt, Event event, int n);

#endif
