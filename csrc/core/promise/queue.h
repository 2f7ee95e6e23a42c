/* A microtask queue: a ring of jobs, and the state that says whether it may be drained. */
#ifndef MICROTASK_QUEUE_H
#define MICROTASK_QUEUE_H

#include "../base/ring.h"
#include "state.h"

typedef enum Policy { POLICY_AUTO, POLICY_EXPLICIT, POLICY_SCOPED } Policy;

enum {
  QUEUE_RING = 1,
  QUEUE_LISTENERS,      /* the list of completed callbacks */
  QUEUE_HELD_REJECTIONS /* rejections whose report waits for this queue to empty */
};

/*
 * The last step of a task may begin the checkpoint that follows the task, by doing the work of its
 * first job. A server's handler then need not suspend for a settled promise, and a reader goes on
 * where its bytes arrive. That is a *head start*. The loop offers one to each task, and then goes
 * on from a checkpoint that has begun, and not from the ticks.
 */
typedef enum HeadStart { HEAD_START_NONE, HEAD_START_OFFERED, HEAD_START_TAKEN } HeadStart;

/* The most jobs whose work a head start may do. */
#define HEAD_START_JOBS 64

struct Queue {
  Ring ring;
  lua_Integer budget;   /* jobs that the drain may run before it next checks for a pause */
  lua_Integer finished; /* jobs ever run */
  Policy policy;
  HeadStart head_start;
  int running_scopes, suppressions;
  bool is_draining;
  bool is_in_callback;     /* an error that leaves the dispatch is the job's own */
  bool is_terminated;      /* the current drain must end */
  lua_Integer ready_place; /* in ROOT_READY_QUEUES, or 0 */
  bool has_listeners, has_held_rejections;
  uint32_t reserved; /* slots reserved for the settlement numbered `reserved_for` */
  uint64_t reserved_for;
  uint64_t drain;          /* the drain that last ran jobs from it */
  lua_Integer drain_start; /* `finished` when that drain began */
  lua_Integer warned_at;   /* `finished` when that drain last reported starvation, or began */
  uint64_t shrunk_in;      /* the drain during or after which the ring last shrank */
};

/* [-0, +0, m] Also makes the default queue. */
INTERNAL void queues_open(lua_State *L, Runtime *rt);

/* [-0, +1, m] */
INTERNAL Queue *queue_new(lua_State *L, Runtime *rt, Policy policy);

/* [-0, +0, m] Makes room for `count` more jobs. Runs no finalizer. */
INTERNAL void queue_reserve(lua_State *L, Runtime *rt, Index queue, uint32_t count);

/* [-0, +0, m] Adds a node. */
INTERNAL void queue_push(lua_State *L, Runtime *rt, Index queue, Index job);

/*
 * An empty job only takes its tick. A run of them is its length in the first one's slot.
 * `queue_add_empty_jobs` is [-0, +0, m], for the default queue. `queue_pass_empty_jobs` is [-0, +0,
 * -]: it takes the length that has been popped, and passes as many more of the run as the budget
 * allows.
 */
INTERNAL void queue_add_empty_jobs(lua_State *L, Runtime *rt, uint32_t count);
INTERNAL void queue_pass_empty_jobs(lua_State *L, Queue *queue, Index ring);

/* [-0, +0, -] Clears the slots of the jobs that have run, so that they can be collected. */
INTERNAL void queue_sweep(lua_State *L, Index queue);

/* [-0, +0, m] Lets the rejections that an empty queue has held be reported. */
INTERNAL void queue_release_rejections(lua_State *L, Runtime *rt, Index queue);

/* [-0, +0, m] Drops every waiting job, and ends the current drain. */
INTERNAL void queue_terminate(lua_State *L, Runtime *rt, Index queue);

/* [-0, +0, m] Puts the queue on the loop's list or takes it off, by whether it has work for it. */
INTERNAL void queue_update_readiness(lua_State *L, Runtime *rt, Index queue);

/* [-0, +(0|1), -] Takes the first queue off that list. */
INTERNAL bool queue_take_ready(lua_State *L, Runtime *rt);

/* [-0, +0, m] Shrinks the rings that have grown. Called once in each collection. */
INTERNAL void queues_shrink(lua_State *L, Runtime *rt);

/* [-0, +0, -] Has a realm's jobs go to a queue. */
INTERNAL void realm_set_queue(lua_State *L, Runtime *rt, Index realm, Index queue);

/* [-0, +0, m] */
INTERNAL void queue_set_policy(lua_State *L, Runtime *rt, Index queue, Policy policy);

/* [-0, +1, m] Pushes the function that removes a completed callback. */
INTERNAL void queue_listen(lua_State *L, Runtime *rt, Index queue, Index listener);

/*
 * Whether a job of this queue may do the next job's work itself: that one would run next, and
 * nothing could tell. It still counts as a job, and the budget keeps it from going on unchecked.
 */
HOT bool queue_take_shortcut(const Runtime *rt, Queue *queue) {
  if (queue->ring.size > 0 || queue->budget <= 0 || rt->features != 0) return false;
  if (queue != default_queue(rt)) return false;
  queue->budget--;
  queue->finished++;
  return true;
}

/* Whether a checkpoint would be skipped. */
static inline bool queue_is_blocked(const Queue *queue) {
  return queue->is_draining || queue->running_scopes > 0 || queue->suppressions > 0;
}

static inline bool queue_offers_head_start(const Queue *queue) {
  return queue->head_start == HEAD_START_OFFERED && !queue_is_blocked(queue);
}

/* The checkpoint begins, and the caller does the work of its first job. */
static inline void queue_take_head_start(Queue *queue) {
  queue->head_start = HEAD_START_TAKEN;
  queue->is_draining = true;
  queue->budget = HEAD_START_JOBS - 1;
  queue->drain_start = queue->warned_at = queue->finished++;
}

/*
 * The task has ended, and the loop will run the rest of any checkpoint that it has begun. If that
 * was terminated, it must leave the jobs that have been queued since to the next.
 */
static inline void queue_end_head_start(Queue *queue) {
  if (queue->head_start != HEAD_START_TAKEN) {
    queue->head_start = HEAD_START_NONE;
    return;
  }
  if (queue->ring.size == 0) queue->is_terminated = false;
  queue->is_draining = false;
  queue->budget = 0;
}

#endif
