/*
 * Parking puts the program's waiting tasks and its clock aside, so that a steered run begins with
 * an empty loop and virtual time. A parked task is in a list like any other, so it can be
 * cancelled.
 */
#ifndef MICROTASK_PARKING_H
#define MICROTASK_PARKING_H

#include "state.h"

typedef struct Parked {
  Task tasks;
  bool was_virtual;
  double virtual_now, frame_origin, frame_due;
} Parked;

INTERNAL void tasks_park(Runtime *rt, Parked *parked);
INTERNAL void tasks_unpark(Runtime *rt, Parked *parked);

#endif
