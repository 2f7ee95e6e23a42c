/* The stack of one sample, with the frames that a traceback would show, but with no text made. */
#ifndef MICROTASK_SAMPLED_STACK_H
#define MICROTASK_SAMPLED_STACK_H

#include "../sync/state.h"
#include "call_tree.h"

/* Of a deeper stack, these are the innermost. */
#define MAX_SAMPLED_FRAMES 128

typedef struct SampledStack {
  int count;
  int frame_count;
  int levels_left; /* to look at, whether or not they are shown */
  bool is_cut;
  /* The innermost first. Beside the frames are a line, a cut, two names, a realm and a worker. */
  Place places[MAX_SAMPLED_FRAMES + 6];
  char short_sources[MAX_SAMPLED_FRAMES][LUA_IDSIZE];
} SampledStack;

/*
 * [-0, +?, m] Reads the running code's stack from `level` on, through its async callers, and ends
 * it with its names and its realm. The strings last until Lua next allocates, or the caller
 * returns.
 */
INTERNAL void sampled_stack_read(lua_State *L, Runtime *rt, SampledStack *stack, int level);

static inline void sampled_stack_add(SampledStack *stack, Place place) {
  stack->places[stack->count++] = place;
}

#endif
