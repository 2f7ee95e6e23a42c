/*
 * A realm is a set of globals, the functions compiled against them, and a pointer to a queue. Lower
 * layers only read this record, to know where a job goes. `realm/` has what realms do.
 */
#ifndef MICROTASK_REALM_RECORD_H
#define MICROTASK_REALM_RECORD_H

#include "../base/runtime.h"
#include "../base/slot_map.h"

enum {
  REALM_QUEUE = 1,
  REALM_NAME,
  REALM_ENV,
  REALM_MEMBERS, /* the slot map's table */
  REALM_TIMERS,  /* set: its timers, immediates and frames that are waiting */
  REALM_FAILURE, /* what its calls are cancelled with */
  REALM_OVERRUN, /* the error that stops it at its time limit */
  REALM_DEADLINE /* the timer that drops the calls that will not unwind */
};

struct Realm {
  Queue *queue;
  lua_Integer id;
  SlotMap members; /* its async calls and operations; the main realm lists none */
  bool is_closed;
  double limit_ms; /* 0 for none */
  double used_ms;  /* in the watchdog's `period` */
  uint64_t period;
};

#endif
