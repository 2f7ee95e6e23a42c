/*
 * One turn of the loop:
 *   1. the tasks that were put off (`backlog.h`), and the timers that are due on any clock,
 *      collected before any of them runs;
 *   2. the wait for I/O or for the next deadline, and then the completions;
 *   3. the library's real timers that were due when I/O was last polled, in the same phase. What a
 *      peer has sent while the loop was blocked is thus seen before the deadline for it;
 *   4. the immediates;
 *   5. the frame, if one is due.
 * A phase runs only what was waiting when it began.
 */
#ifndef MICROTASK_TURN_H
#define MICROTASK_TURN_H

#include "drain.h"

typedef struct Turn {
  Drain drain;
  bool may_block;
  bool has_horizon; /* virtual time runs up to `horizon`, whether or not the loop is alive */
  double horizon;
  bool outlasts_script; /* it waits for clean-up, so it goes on when the script has unwound */
} Turn;

/* [-0, +0, e] Runs a turn, or the rest of a paused one. Returns false if it has paused. */
INTERNAL bool turn_run(lua_State *L, Runtime *rt, Turn *turn);

/* [-0, +0, e] For a steered loop that has run all of its current phase. */
INTERNAL void turn_begin_phase(lua_State *L, Runtime *rt);

/* [-0, +0, e] Whether anything keeps the loop alive. */
INTERNAL bool turn_is_needed(lua_State *L, Runtime *rt);

/*
 * When the loop next has something to run, on the program's clock: -HUGE_VAL for now, HUGE_VAL for
 * never. I/O and real timers that are still to come do not count.
 */
INTERNAL double turn_next_due(const Runtime *rt);

#endif
