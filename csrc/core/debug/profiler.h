/*
 * Profiles. One takes the samples of the state that has started it, and of the states that this one
 * has made, such as its workers, at any depth. Those are on one list for the whole process, so a
 * profile starts their tickers itself, and their hooks add straight to its tree. It therefore needs
 * no answer from a worker that spins, and loses nothing of one that ends.
 */
#ifndef MICROTASK_PROFILER_H
#define MICROTASK_PROFILER_H

#include "call_tree.h"
#include "state.h"

#define MAX_PROFILES 8

/* While it runs, it is read and changed only under the process's lock. */
typedef struct Profile {
  struct Profile *next;
  CallTree *tree;
  int owner; /* the id of the state that started it, or 0 unless it is running */
  bool is_being_read;
  double interval_ms;
  double
      accounted_until; /* the start, and the time of all of the owner's samples, and its idling */
} Profile;

/* A number from 1 that stands for this state, for the states that it makes. */
INTERNAL int profiler_id(Runtime *rt);

/* Has the profiles of the state `maker` take this one's samples too, under the name. */
INTERNAL void profiler_join(Runtime *rt, int maker, const char *name);

/* For a state that is closing. */
INTERNAL void profiler_leave(Runtime *rt);

/* Starts one that has its `tree` and its `interval_ms`. Returns why it cannot, or else NULL. */
INTERNAL const char *profile_start(Runtime *rt, Profile *profile);

/* It need not be running. */
INTERNAL void profile_stop(Profile *profile);

/* While this is on, samples are dropped, so that the owner may read the tree with no lock. */
INTERNAL void profile_set_being_read(Profile *profile, bool is_being_read);

#endif
