/* The loop's clock, real or virtual, and the frames that it counts off. */
#ifndef MICROTASK_CLOCK_H
#define MICROTASK_CLOCK_H

#include "../loop/state.h"
#include "../system/system.h"

/* Time goes on from where it stands, so it never runs backwards. */
INTERNAL void clock_set_virtual(Loop *loop, bool is_virtual);

/* Sets the time of the next frame, when the first callback asks for one. */
INTERNAL void clock_request_frame(Loop *loop);

/* Begins a frame that is due, and counts those that were missed. */
INTERNAL void clock_begin_frame(Loop *loop, double now);

static inline double clock_now(const Loop *loop) {
  return loop->is_virtual ? loop->virtual_now : system_clock() - loop->origin;
}

#endif
