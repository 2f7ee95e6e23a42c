/* Running one job. */
#ifndef MICROTASK_DISPATCH_H
#define MICROTASK_DISPATCH_H

#include "../promise/queue.h"
#include "state.h"

/* The stack that a job runs on. */
enum { DRAIN_QUEUE = 1, DRAIN_CATCHER, DRAIN_RING, DRAIN_JOB };

/* [-0, +0, e] Runs jobs until none is left, the budget is spent, or one has failed. */
INTERNAL void dispatch_jobs(lua_State *L, Runtime *rt, Queue *queue);

#endif
