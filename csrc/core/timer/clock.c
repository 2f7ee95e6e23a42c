#include "clock.h"

#include <math.h>

void clock_set_virtual(Timers *timers, bool is_virtual) {
  double now = clock_now(timers);
  if (is_virtual)
    timers->virtual_now = timers->frame_origin = ceil(now);
  else
    timers->origin = system_clock() - now;
  timers->is_virtual = is_virtual;
}

/* Asked from inside a frame, it is the very next one, however long that frame has taken. */
void clock_request_frame(Timers *timers) {
  if (timers->is_in_frame) {
    timers->frame_due += timers->frame_due <= timers->frame_time ? timers->frame_ms : 0;
    return;
  }
  double now = clock_now(timers);
  double passed = floor((now - timers->frame_origin) / timers->frame_ms);
  timers->frame_due = timers->frame_origin + (passed + 1) * timers->frame_ms;
  if (timers->frame_due <= now) timers->frame_due += timers->frame_ms;
}

void clock_begin_frame(Timers *timers, double now) {
  double missed = floor((now - timers->frame_due) / timers->frame_ms);
  timers->dropped_frames += (lua_Integer)fmin(missed, INT32_MAX);
  timers->frame_due = fmin(timers->frame_due + missed * timers->frame_ms, now);
  timers->frame_time = now;
  timers->is_in_frame = true;
}
