/*
 * A clock has its own time and its own heap of timers, and each timer points at its clock. The
 * program's clock may be virtual, and also counts off the frames. The library's is always real,
 * since a peer, a child or a thread knows nothing of virtual time. Those that programs make are
 * in `subclock.h`.
 */
#ifndef MICROTASK_CLOCK_H
#define MICROTASK_CLOCK_H

#include <math.h>

#include "heap.h"

/*
 * [-0, +(0|1), m] Gives the heap room for twice the timers that wait, and pushes its new memory,
 * which the caller must keep. Returns false if a finalizer has used that room up.
 */
INTERNAL bool clock_push_new_heap(lua_State *L, Clock *clock);

/* [-0, +0, m] The same for the program's clock or the real one, whose memory it keeps itself. */
INTERNAL void clock_resize_heap(lua_State *L, Clock *clock);

/* Moves the timers that are due at `now`, on the clock of that kind, to the end of a list. */
INTERNAL void clock_collect_due(Runtime *rt, TaskKind kind, double now, Task *list);

/* Moves the tasks that were found to be due before this turn to the end of a list. */
static inline void clock_collect_overdue(Runtime *rt, Task *list) {
  list_move(&edit_timer_state(rt)->overdue, list);
}

/* Time goes on from where it stands, so it never runs backwards. */
INTERNAL void clock_set_virtual(Runtime *rt, bool is_virtual);

/* Sets the virtual time, and counts the frames from there. */
INTERNAL void clock_restart(Runtime *rt, double now);

/* Sets the time of the next frame, when the first callback asks for one. */
INTERNAL void clock_request_frame(Timers *timers);

/* Begins a frame that is due, and counts those that were missed. */
INTERNAL void clock_begin_frame(Runtime *rt, double now);

static inline void clock_end_frame(Runtime *rt) {
  edit_timer_state(rt)->is_in_frame = false;
}

static inline void clock_set_frame_ms(Runtime *rt, double ms) {
  edit_timer_state(rt)->frame_ms = ms;
}

/* Moves the program's virtual time to `now`. */
static inline void clock_jump(Runtime *rt, double now) {
  edit_timer_state(rt)->program_clock.virtual_now = now;
}

static inline double clock_now(const Clock *clock) {
  return clock->is_virtual ? clock->virtual_now : system_clock() - clock->origin;
}

static inline double program_now(const Runtime *rt) {
  return clock_now(&timer_state(rt)->program_clock);
}

#define ROUGH_READINGS 32

/*
 * The program's time, for what happens too often to read the clock exactly. Even the coarse clock
 * adds a fortieth to an await, so a task that has asked that many times gets a new reading only
 * once in as many.
 */
HOT double program_roughly_now(Runtime *rt) {
  Timers *timers = edit_timer_state(rt);
  const Clock *clock = &timers->program_clock;
  if (UNLIKELY(clock->is_virtual)) return clock->virtual_now;
  uint32_t count = timers->rough_count++;
  if (count < ROUGH_READINGS || count % ROUGH_READINGS == 0)
    timers->rough_now = system_coarse_clock() - clock->origin;
  return timers->rough_now;
}

/* Any time may have passed: a task begins, or the loop gives control back. */
static inline void clock_drop_rough_reading(Runtime *rt) {
  edit_timer_state(rt)->rough_count = 0;
}

static inline bool clock_is_full(const Clock *clock) {
  return clock->heap.capacity <= clock->timer_count;
}

static inline bool clock_has_timers(const Clock *clock) {
  return clock->heap.size > 0;
}

/* The deadline of its first timer, or HUGE_VAL. */
static inline double clock_next_due(const Clock *clock) {
  return clock_has_timers(clock) ? heap_first(&clock->heap)->deadline : HUGE_VAL;
}

/* How long it is until then, which is 0 once it has passed. */
static inline double clock_ms_until_due(const Clock *clock) {
  return clock_has_timers(clock) ? fmax(clock_next_due(clock) - clock_now(clock), 0) : HUGE_VAL;
}

#endif
