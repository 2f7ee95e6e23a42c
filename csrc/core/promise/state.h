/* The state of this layer: the queues, and the unhandled rejections. See `base/runtime.h`. */
#ifndef MICROTASK_PROMISE_STATE_H
#define MICROTASK_PROMISE_STATE_H

#include "../failure/state.h"

enum {
  ROOT_DEFAULT_QUEUE = FAILURE_ROOTS_END,
  ROOT_RING_STACK,
  ROOT_READY_QUEUES,     /* list: auto queues with jobs, for the loop to drain */
  ROOT_GROWN_QUEUES,     /* weak set: queues that the collector may shrink */
  ROOT_FUNCTION_CONTEXT, /* see `job.h` */
  ROOT_REJECTED,         /* list: rejections awaiting a report */
  ROOT_HANDLED_LATE,     /* list: reported rejections that have since been handled */
  ROOT_GIVEN_UP,         /* weak: promise to the failure that an await left it for */
  ROOT_SITES,            /* weak: promise to the "file:line" that began its work */
  ROOT_AND_THEN,         /* the string "andThen" */
  ROOT_INDEX,            /* the string "__index" */
  PROMISE_ROOTS_END
};

/* For the second and third, see `combinators.c`. */
enum { TYPE_QUEUE = CONTEXT_TYPES_END, TYPE_WEAK_LINK, TYPE_WITHDRAWER, PROMISE_TYPES_END };

/* The main realm has been given a queue other than the default one. */
enum { FEATURE_REROUTED = FEATURE_TIMED << 1 };

typedef struct PromiseUpcalls {
  /* [-0, +0, m] A promise that is enrolled in a scope has settled. */
  void (*member_settled)(lua_State *L, Runtime *rt, Index member);
  /* [-0, +0, m] Such a promise has begun to follow a thenable. */
  void (*member_follows_thenable)(lua_State *L, Runtime *rt, Index member);
  /* [-0, +0, m] A loose promise is about to get a reaction. See `reaction_list.h`. */
  void (*promise_wanted)(lua_State *L, Runtime *rt, Index promise);
  /* [-0, +0, e] An operation that is set aside is about to be given to a combinator. */
  void (*operation_wanted)(lua_State *L, Runtime *rt, Index operation);
} PromiseUpcalls;

typedef struct PromiseState {
  FailureState below;
  Queue *default_queue;
  lua_State *ring_stack;         /* holds just the table of that queue's ring */
  Context *function_context;     /* mirrors ROOT_FUNCTION_CONTEXT */
  uint32_t function_jobs;        /* how many jobs in the default queue are bare functions */
  bool has_other_queues;         /* some realm has had a queue other than the default one */
  bool has_loosened_combinators; /* ever */
  int receipt_grace;             /* see `receipt_begin_grace` */
  lua_Integer ready_first, ready_end;
  lua_Integer rejected_count, rejected_limit, handled_late_count;
  PromiseUpcalls upcalls;
} PromiseState;

LAYER_STATE(PromiseState, promise_state, edit_promise_state)

HOT Queue *default_queue(const Runtime *rt) {
  return promise_state(rt)->default_queue;
}

#endif
