/* The state of this layer: what the watchdog is timing or stopping. See `base/runtime.h`. */
#ifndef MICROTASK_REALM_STATE_H
#define MICROTASK_REALM_STATE_H

#include "../debug/state.h"

enum {
  ROOT_GUEST = SYNC_ROOTS_END, /* see `Guest` */
  ROOT_TERMINATION,            /* the error that is unwinding everything */
  REALM_ROOTS_END
};

enum { TYPE_REALM = SYNC_TYPES_END, REALM_TYPES_END };

/* A realm may just have passed a limit, or the host may terminate. */
enum { FEATURE_STOPPING = FEATURE_REROUTED << 1 };

/* A realm whose time limit applies while another is the current one. */
typedef struct Guest {
  Realm *realm; /* mirrors ROOT_GUEST */
  const Realm *host;
} Guest;

typedef struct Watchdog {
  Guest guest;
  SharedInt *request;   /* for termination, from any thread; NULL unless that is allowed */
  int checks_passed;    /* between jobs, since the request */
  int put_off;          /* see `library_puts_off_stop` */
  unsigned calls;       /* on all threads together */
  bool is_unwinding;    /* the calls of the realm that has overrun */
  bool is_for_memory;   /* and not for time: that overrun */
  Realm *realm;         /* the current one, if it has a time limit */
  double since;         /* when that became so */
  const Realm *overrun; /* mirrors ROOT_OVERRUN */
  uint64_t turn;        /* of the loop */
  bool is_rationing;    /* some realm may have tasks to put off, or that were */
  uint64_t period;      /* a realm's time is counted anew in each */
} Watchdog;

/* See `memory_limit.h`. */
typedef struct MemoryWatch {
  bool is_alarmed;
  bool may_have_condemned;
  bool has_run_out; /* the state's own allocator has, while some realm was past its limit */
  bool has_wakeup;  /* a task is waiting, after which both of the first two are dealt with */
} MemoryWatch;

typedef struct RealmState {
  DebugState below;
  Watchdog watchdog;
  MemoryWatch memory;
  Realm *timed_realm; /* the current one */
  double timed_since;
  bool has_realms_to_unwind; /* some realm may have `needs_unwinding` */
} RealmState;

LAYER_STATE(RealmState, realm_state, edit_realm_state)

static inline bool memory_needs_attention(const Runtime *rt) {
  return realm_state(rt)->memory.is_alarmed || realm_state(rt)->memory.may_have_condemned;
}

/* Sets FEATURE_STOPPING from all that calls for it. */
static inline void update_stopping(Runtime *rt) {
  const Watchdog *watchdog = &realm_state(rt)->watchdog;
  set_feature(rt, FEATURE_STOPPING,
              watchdog->request != NULL || watchdog->overrun != NULL || memory_needs_attention(rt));
}

#endif
