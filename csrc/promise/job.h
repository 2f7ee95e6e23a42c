/* Queueing jobs: which realm a job belongs to, and so which queue it goes on. */
#ifndef MICROTASK_JOB_H
#define MICROTASK_JOB_H

#include "node.h"
#include "queue.h"

typedef struct NativeJob {
  Node node;
  void (*callback)(lua_State *L, void *data);
  void *data;
} NativeJob;

/* [-0, +1, m] Pushes a node that is no promise. It captures the current context. */
INTERNAL Node *job_new(lua_State *L, Runtime *rt, Role role, size_t size, int slots);

/* [-0, +1, m] Pushes a job that calls `callable` in the current context. */
INTERNAL void job_push_callback(lua_State *L, Runtime *rt, Index callable);

/* [-0, +1, -] Pushes the user's function that the job calls, or else nil. */
INTERNAL void job_push_handler(lua_State *L, Index job);

/* [-0, +1, m] Pushes the realm that the job runs in. */
INTERNAL Realm *job_push_realm(lua_State *L, Runtime *rt, Index job);

/* [-0, +0, m] Reserves one slot for the job, beside others reserved under the same `batch`. */
INTERNAL void job_reserve_routed(lua_State *L, Runtime *rt, Index job, uint64_t batch);

/* [-0, +0, m] */
INTERNAL void job_enqueue_routed(lua_State *L, Runtime *rt, Index job);

/*
 * [-1, +1, m] Replaces a handler of the library's with one whose job runs even if its realm is
 * closed or has passed its time limit, because code outside that realm may be waiting for what it
 * does.
 */
INTERNAL void make_essential(lua_State *L, Runtime *rt);

/* [-0, +0, -] */
INTERNAL bool is_essential(lua_State *L, int handler);

/* Whether a job can go straight onto the default queue. */
HOT bool can_enqueue_directly(const Runtime *rt) {
  const Ring *ring = &rt->default_queue->ring;
  return rt->features == 0 && ring->size < ring->capacity;
}

/* [-0, +0, m] Makes sure that `job_enqueue` will not fail. Runs no finalizer. */
HOT void job_reserve(lua_State *L, Runtime *rt, Index job) {
  if (UNLIKELY(!can_enqueue_directly(rt))) job_reserve_routed(L, rt, job, ++rt->serial);
}

/* [-1, +0, -] Adds the job on top of any thread's stack. The fast lane must be open. */
HOT void job_enqueue_directly(lua_State *L, Runtime *rt) {
  lua_xmove(L, rt->scratch, 1);
  ring_push(rt->scratch, &rt->default_queue->ring, SCRATCH_RING);
}

/* [-0, +0, m] Adds a job to its realm's queue. */
HOT void job_enqueue(lua_State *L, Runtime *rt, Index job) {
  if (UNLIKELY(!can_enqueue_directly(rt))) {
    job_enqueue_routed(L, rt, job);
    return;
  }
  lua_pushvalue(L, job);
  job_enqueue_directly(L, rt);
}

#endif
