/* The loop's clock, real or virtual, and the frames that it counts off. */
#ifndef MICROTASK_CLOCK_H
#define MICROTASK_CLOCK_H

#include "../system/system.h"
#include "timers.h"

/* Time goes on from where it stands, so it never runs backwards. */
INTERNAL void clock_set_virtual(Timers *timers, bool is_virtual);

/* Sets the time of the next frame, when the first callback asks for one. */
INTERNAL void clock_request_frame(Timers *timers);

/* Begins a frame that is due, and counts those that were missed. */
INTERNAL void clock_begin_frame(Timers *timers, double now);

static inline double clock_now(const Timers *timers) {
  return timers->is_virtual ? timers->virtual_now : system_clock() - timers->origin;
}

#endif
