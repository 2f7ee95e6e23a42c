/*
 * Queueing jobs: which realm a job belongs to, and so which queue it goes on.
 *
 * A job is a node or, for `queueMicrotask`, just the function. All the bare functions in the
 * default queue share the runtime's `function_context`. One from any other context is wrapped in a
 * node.
 */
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
INTERNAL Node *job_new(lua_State *L, Runtime *rt, Kind kind, size_t size, Slot last_slot);

/* [-0, +1, m] Pushes a job that calls `callable` in the current context. */
INTERNAL void job_push_callback(lua_State *L, Runtime *rt, Index callable);

/* [-0, +0, m] `queueMicrotask`. */
INTERNAL void job_enqueue_callback(lua_State *L, Runtime *rt, Index callable);

/* [-0, +0, -] Lets go of `function_context`, if no job needs it. */
INTERNAL void job_forget_function_context(lua_State *L, Runtime *rt);

/* [-0, +1, -] Pushes the user's function that the job calls, or else nil. */
INTERNAL void job_push_handler(lua_State *L, Index job);

/* [-0, +1, m] Pushes the realm that the job runs in. */
INTERNAL Realm *job_push_realm(lua_State *L, Runtime *rt, Index job);

/* [-0, +0, m] Whether a callable belongs to a realm other than the current one. */
INTERNAL bool is_of_another_realm(lua_State *L, Runtime *rt, Index callable);

/* [-0, +0, m] Reserves one slot for the job, beside others reserved under the same `batch`. */
INTERNAL void job_reserve(lua_State *L, Runtime *rt, Index job, uint64_t batch);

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

/* [-2, +0, m] Queues a function of the runtime's as an essential job, in the context below it. */
INTERNAL void job_enqueue_own(lua_State *L, Runtime *rt);

HOT void job_mark_foreign(Node *node) {
  node->is_foreign = true;
  node->needs_routing = true;
}

/* [-0, +0, m] Notes that the node, as a job, will call `handler`. */
HOT void job_note_handler(lua_State *L, Runtime *rt, Node *node, Index handler) {
  if (UNLIKELY(context_state(rt)->has_realms) && is_of_another_realm(L, rt, handler))
    job_mark_foreign(node);
}

/* Whether a job of the main realm can go straight onto the default queue. */
HOT bool default_queue_is_open(const Runtime *rt) {
  const Ring *ring = &default_queue(rt)->ring;
  return !(rt->features & (FEATURE_OBSERVED | FEATURE_REROUTED)) && ring->size < ring->capacity;
}

HOT bool can_enqueue_directly(const Runtime *rt, const Node *job) {
  return default_queue_is_open(rt) && !(job->needs_routing && promise_state(rt)->has_other_queues);
}

/* [-1, +0, -] Moves the job on top of any thread to the default queue, which must be open. */
HOT void job_enqueue_directly(lua_State *L, Runtime *rt) {
  lua_xmove(L, promise_state(rt)->ring_stack, 1);
  ring_push(promise_state(rt)->ring_stack, &default_queue(rt)->ring, 1);
}

/* [-1, +0, -] The same for a bare function, whose context must be `function_context`. */
HOT void job_enqueue_function(lua_State *L, Runtime *rt) {
  job_enqueue_directly(L, rt);
  edit_promise_state(rt)->function_jobs++;
}

/* [-0, +0, -] Enters the context of a bare function that has been taken from the queue. */
HOT void job_begin_function(lua_State *L, Runtime *rt) {
  edit_promise_state(rt)->function_jobs--;
  if (UNLIKELY(current_context(rt) != promise_state(rt)->function_context)) {
    push_root(L, rt, ROOT_FUNCTION_CONTEXT);
    context_enter(L, rt);
  }
}

/* [-0, +0, m] Adds a node to its realm's queue. */
HOT void job_enqueue_node(lua_State *L, Runtime *rt, Index job, const Node *node) {
  if (UNLIKELY(!can_enqueue_directly(rt, node))) {
    job_enqueue_routed(L, rt, job);
    return;
  }
  lua_pushvalue(L, job);
  job_enqueue_directly(L, rt);
}

/* [-0, +0, m] */
static inline void job_enqueue(lua_State *L, Runtime *rt, Index job) {
  job_enqueue_node(L, rt, job, node_at(L, job));
}

#endif
