/*
 * What promise hooks and the tracer hear. Call these only under FEATURE_OBSERVED. A listener's own
 * work is not observed, and its errors are reported, not raised. Each is [-0, +0, m] unless noted.
 *
 * The tracer hears steps: a name, and some values. `debug/steps.c` adds the details on the way.
 */
#ifndef MICROTASK_OBSERVE_H
#define MICROTASK_OBSERVE_H

#include "events.h"

INTERNAL void observe_init(lua_State *L, Runtime *rt, Index promise, Index parent);
INTERNAL void observe_settled(lua_State *L, Runtime *rt, Index promise);

/* Whether the tracer would hear a step now. */
INTERNAL bool observe_wants_steps(const Runtime *rt);

/* [-n, +0, m] */
INTERNAL void observe_step(lua_State *L, Runtime *rt, const char *step, int n);

/* A step that is about one call or queue. */
INTERNAL void observe_subject(lua_State *L, Runtime *rt, const char *step, Index subject);

/* A step that is about a job. */
INTERNAL void observe_job(lua_State *L, Runtime *rt, const char *step, Index queue, Index job);

/* The step "failed": a failure is about to be reported as this event. */
INTERNAL void observe_failure(lua_State *L, Runtime *rt, Index failure, Event event);

/* [-n, +0, m] Calls the listeners of an observation. */
INTERNAL void observe_event(lua_State *L, Runtime *rt, Event event, int n);

#endif
