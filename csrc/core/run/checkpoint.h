/* Checkpoints: when a queue is drained, for how long, and what follows. */
#ifndef MICROTASK_CHECKPOINT_H
#define MICROTASK_CHECKPOINT_H

#include "../promise/queue.h"
#include "state.h"

/* What the caller asks of a checkpoint, and hears back. */
typedef struct Drain {
  uint64_t id;     /* checkpoints with one id count together towards starvation */
  bool can_pause;  /* for a top-level await that has been woken, or for the deadline */
  double deadline; /* on the real clock; 0 for none */
  bool is_exact;   /* look at the clock after every job */
  bool is_single;  /* run one job, and do not count as a checkpoint */
  bool has_begun;  /* by a head start, so that a guard comes too late to hold it back */
  bool is_paused;
} Drain;

/* [-0, +0, e] Returns the number of jobs run. */
INTERNAL lua_Integer checkpoint_run(lua_State *L, Runtime *rt, Index queue, Drain *drain);

/* [-0, +0, e] The same for a caller other than the loop. `is_single` is as in a Drain. */
INTERNAL lua_Integer checkpoint_run_by_hand(lua_State *L, Runtime *rt, Index queue, bool is_single);

/* [-0, +0, e] `queue:checkpoint`. */
INTERNAL lua_Integer checkpoint_by_hand(lua_State *L, Runtime *rt, Index queue);

/* [-0, +0, m] Keeps a value alive until a checkpoint ends. */
INTERNAL void checkpoint_keep(lua_State *L, Runtime *rt, Index value);

/* The guards that `queue:scope` and `queue:suppress` give hold checkpoints back. */
typedef enum GuardKind {
  GUARD_INERT, /* a scope that does not run, or any guard once it is closed */
  GUARD_RUNNING_SCOPE,
  GUARD_SUPPRESSION
} GuardKind;

/* [-0, +1, m] */
INTERNAL void guard_open(lua_State *L, Runtime *rt, Index queue, GuardKind kind);

/* [-0, +0, e] */
INTERNAL void guard_close(lua_State *L, Runtime *rt, Index guard);

static inline bool drain_must_pause(const Runtime *rt, const Drain *drain) {
  if (!drain->can_pause) return false;
  return run_state(rt)->top_level_woken ||
         (drain->deadline != 0 && system_clock() >= drain->deadline);
}

/* Whether a checkpoint of this queue would do nothing at all. */
HOT bool checkpoint_is_needless(const Runtime *rt, const Queue *queue) {
  return queue->ring.size == 0 && !queue->has_listeners && !queue->has_held_rejections &&
         !run_state(rt)->has_kept;
}

#endif
