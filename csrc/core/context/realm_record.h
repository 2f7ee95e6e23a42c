/*
 * A realm is a set of globals, the functions compiled against them, and a pointer to a queue. Lower
 * layers only read this record, to know where a job goes. `realm/` has what realms do.
 */
#ifndef MICROTASK_REALM_RECORD_H
#define MICROTASK_REALM_RECORD_H

#include "state.h"

enum {
  REALM_QUEUE = 1,
  REALM_NAME,
  REALM_ENV,
  REALM_SCOPE,      /* holds its async calls and operations; the main realm's stays empty */
  REALM_TIMERS,     /* set: its timers, immediates and frames that are waiting */
  REALM_GENERATORS, /* weak set: its generators whose bodies have started */
  REALM_CLOSERS,    /* weak keys: a listener or a resource, to the function that ends it */
  REALM_STRAYS,     /* weak: a reaction, to its promise: see `promise/strays.h` */
  REALM_PERMITS,    /* weak keys, or nil: a semaphore, to a tally: see `sync/semaphore.c` */
  REALM_CLOCK,      /* see `clock_choice.h` */
  REALM_MAKER,      /* keeps `maker` alive */
  REALM_MEMORY,     /* keeps `memory` alive, if that is its own */
  REALM_OVERRUN     /* the error that stops it at one of its limits */
};

typedef struct MemoryLimit MemoryLimit;

struct Realm {
  Queue *queue;
  Realm *maker; /* the one that was current when it was made; the main realm has none */
  lua_Integer id;
  lua_Integer chunk_count;
  bool is_closed;
  bool has_clock;
  bool needs_unwinding; /* it is closed, but memory ran out before all its work was stopped */
  double limit_ms;      /* 0 for none */
  double used_ms;       /* in the watchdog's `period` */
  uint64_t period;
  double turn_ms; /* used in the watchdog's `turn`, with the realms that it has made */
  uint64_t turn;
  int visits; /* in progress: see `run/visit.h`. One that is dropped half-way stays counted */
  int top_level_visits; /* of those */
  double visits_end_at; /* once it is closed: the program's time at which they count as dropped */
  double ran_ms;        /* in all */
  MemoryLimit *memory;  /* its own or its maker's, or NULL */
};

#endif
