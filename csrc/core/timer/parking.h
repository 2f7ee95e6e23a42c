/*
 * Parking puts the program's waiting tasks and its clock aside, so that a steered run begins with
 * an empty loop and virtual time. A parked task is in a list like any other, so it can be
 * cancelled. Subclocks are put aside too: each run finds them, and leaves them, as they were.
 */
#ifndef MICROTASK_PARKING_H
#define MICROTASK_PARKING_H

#include "state.h"

typedef struct Parked {
  Task tasks;
  Task overdue; /* those whose time has come, and so which go back to no heap */
  bool was_virtual;
  double virtual_now, frame_origin, frame_due;
} Parked;

/* Both are [-0, +0, m], and need memory only for the timers of subclocks. */
INTERNAL void tasks_park(lua_State *L, Runtime *rt, Parked *parked);
INTERNAL void tasks_unpark(lua_State *L, Runtime *rt, Parked *parked);

#endif
