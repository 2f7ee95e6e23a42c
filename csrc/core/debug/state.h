/* The state of this layer: who wants samples of the running code. See `base/runtime.h`. */
#ifndef MICROTASK_DEBUG_STATE_H
#define MICROTASK_DEBUG_STATE_H

#include "../sync/state.h"

/* See `sampler.h`. */
typedef enum SamplerUser {
  SAMPLER_PROFILE,
  SAMPLER_LONG_TASK,
  SAMPLER_ROLL_CALL,
  SAMPLER_USERS
} SamplerUser;

typedef struct Sample {
  double ms; /* of CPU time, which the code that is on the stack now stands for */
  double
      unowned_ms; /* used before that, by code that had left its thread before a hook could run */
  int level;      /* of that code's innermost frame. There may be none */
} Sample;

/* [-0, +?, e] */
typedef void (*TakeSample)(lua_State *L, Runtime *rt, const Sample *sample);

typedef struct Sampling {
  Runtime *rt;
  Ticker *ticker; /* NULL unless it is open */
  TakeSample take;
  double interval_ms;
  Sample due;             /* what the ticks have added up since the last sample */
  const lua_State *armed; /* only to compare: the thread that the last tick found */
} Sampling;

typedef struct ProfiledState ProfiledState;

typedef struct DebugState {
  SyncState below;
  Sampling samplings[SAMPLER_USERS];
  volatile bool is_taking_samples; /* so a tick must leave `due` alone */
  int profiler_id;                 /* see `profiler.h`; 0 until it is asked for */
  ProfiledState *profiled;         /* NULL until it can be in a profile */
} DebugState;

LAYER_STATE(DebugState, debug_state, edit_debug_state)

#endif
