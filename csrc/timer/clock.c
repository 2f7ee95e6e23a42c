#include "clock.h"

#include <math.h>

#include "task.h"

void clock_set_virtual(Loop *loop, bool is_virtual) {
  double now = clock_now(loop);
  if (is_virtual)
    loop->virtual_now = loop->frame_origin = loop->task_start = ceil(now);
  else
    loop->origin = system_clock() - now;
  loop->is_virtual = is_virtual;
}

/* Asked from inside a frame, it is the very next one, however long that frame has taken. */
void clock_request_frame(Loop *loop) {
  if (loop->phase == PHASE_FRAME) {
    loop->frame_due += loop->frame_due <= loop->frame_time ? loop->frame_ms : 0;
    return;
  }
  double now = clock_now(loop);
  double passed = floor((now - loop->frame_origin) / loop->frame_ms);
  loop->frame_due = loop->frame_origin + (passed + 1) * loop->frame_ms;
  if (loop->frame_due <= now) loop->frame_due += loop->frame_ms;
}

void clock_begin_frame(Loop *loop, double now) {
  double missed = floor((now - loop->frame_due) / loop->frame_ms);
  loop->dropped_frames += (lua_Integer)fmin(missed, INT32_MAX);
  loop->frame_due = fmin(loop->frame_due + missed * loop->frame_ms, now);
  loop->frame_time = now;
}
