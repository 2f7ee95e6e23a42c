/* The state of this layer: who is listening, and what was last raised. See `base/runtime.h`. */
#ifndef MICROTASK_FAILURE_STATE_H
#define MICROTASK_FAILURE_STATE_H

#include "../context/state.h"

enum {
  ROOT_CATCHER = CONTEXT_ROOTS_END, /* message handler that records an error's frames */
  ROOT_RAISED_IN_CALL,   /* weak keys: thread to the failure that its last await raised */
  ROOT_RAISED_ELSEWHERE, /* the same outside async calls, where the failure is weak too */
  ROOT_CAUGHT,           /* weak: thread to the failure that it is unwinding for */
  ROOT_LISTENERS,        /* event to its list of listeners */
  FAILURE_ROOTS_END
};

enum {
  FEATURE_OBSERVED = 1, /* promise hooks or a tracer are listening */
  FEATURE_TIMED = 2     /* `longTask` has a listener */
};

typedef struct FailureState {
  ContextState below;
  uint32_t listened;  /* one bit for each Event that has a listener */
  int callback_depth; /* listeners and other such callbacks in progress */
  bool in_observer;
  bool marks_chunks; /* see `push_chunk_name` */
} FailureState;

LAYER_STATE(FailureState, failure_state, edit_failure_state)

#endif
