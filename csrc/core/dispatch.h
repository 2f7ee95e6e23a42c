/* Running one job. */
#ifndef MICROTASK_DISPATCH_H
#define MICROTASK_DISPATCH_H

#include "queue.h"

/* The stack that a job runs on. */
enum { DRAIN_QUEUE = 1, DRAIN_CATCHER, DRAIN_RING, DRAIN_JOB };

/* [-0, +0, e] Runs the queue's jobs until it has none or its fuel is spent. */
INTERNAL void dispatch_jobs(lua_State *L, Runtime *rt, Queue *queue);

#endif
