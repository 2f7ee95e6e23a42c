/* The state of this layer: how far checkpoints and reports have got. See `base/runtime.h`. */
#ifndef MICROTASK_RUN_STATE_H
#define MICROTASK_RUN_STATE_H

#include "../realm/state.h"

enum {
  ROOT_BATCH = REALM_ROOTS_END, /* list: rejections that the current pass will report */
  ROOT_KEPT,                    /* set: WeakRef targets kept until the checkpoint ends */
  ROOT_STRETCH,                 /* these three are of `blame.c` */
  ROOT_LONGEST_STRETCH,
  ROOT_STRETCH_ASIDE,
  ROOT_SENTINELS, /* as weak keys, which stay until their finalizers have been tried */
  RUN_ROOTS_END
};

enum { TYPE_GUARD = REALM_TYPES_END, TYPE_SENTINEL, RUN_TYPES_END };

/* [-0, +0, e] An upcall: a checkpoint has run a batch of jobs. */
typedef void (*BatchEnded)(lua_State *L, Runtime *rt);

/* See `blame.h`. */
typedef struct Blame {
  bool is_in_use; /* so there may be something to forget */
  bool has_control;
  bool has_sampler, is_sampling;
  bool is_in_stretch;
  double began_at; /* of that stretch */
} Blame;

typedef struct RunState {
  RealmState below;
  int entered; /* checkpoints and realm calls in progress */
  bool top_level_woken;
  bool has_kept;
  lua_Integer starvation_jobs;
  BatchEnded batch_ended;
  lua_Integer batch_next, batch_size; /* of ROOT_BATCH */

  Blame blame;
  double long_task_ms;
  lua_Integer long_tasks;
  double reported_ms; /* see `long_task.h` */

  lua_Integer loose_searched_at; /* the default queue's count of jobs, at the last search */
  int loose_misses;              /* searches in a row that jobs have called for in vain */
  lua_Integer loose_peak;        /* about the most that ROOT_LOOSE_MEMBERS has held */
  lua_Integer loose_survivors;   /* how many it held after the last collection */
} RunState;

LAYER_STATE(RunState, run_state, edit_run_state)

/* While this is set, a drain that can pause does so after its current job or task. */
static inline void set_top_level_woken(Runtime *rt, bool is_woken) {
  edit_run_state(rt)->top_level_woken = is_woken;
}

static inline void set_starvation_jobs(Runtime *rt, lua_Integer count) {
  edit_run_state(rt)->starvation_jobs = count;
}

#endif
