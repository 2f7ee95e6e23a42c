/* The state of this layer: what the watchdog is timing or stopping. See `base/runtime.h`. */
#ifndef MICROTASK_REALM_STATE_H
#define MICROTASK_REALM_STATE_H

#include "../sync/state.h"

enum {
  ROOT_OVERRUN = SYNC_ROOTS_END, /* the realm that has passed its time limit, until its report */
  ROOT_TERMINATION,              /* the error that is unwinding everything */
  REALM_ROOTS_END
};

enum { TYPE_REALM = SYNC_TYPES_END, REALM_TYPES_END };

/* A realm has just passed its time limit, or the host may terminate. */
enum { FEATURE_STOPPING = FEATURE_REROUTED << 1 };

typedef struct Watchdog {
  SharedInt *request;   /* for termination, from any thread; NULL unless that is allowed */
  int checks_passed;    /* between jobs, since the request */
  int put_off;          /* see `library_puts_off_stop` */
  unsigned calls;       /* on all threads together */
  bool is_unwinding;    /* the calls of the realm that has overrun */
  Realm *realm;         /* the current one, if it has a time limit */
  double since;         /* when that became so */
  const Realm *overrun; /* mirrors ROOT_OVERRUN */
  uint64_t turn;        /* of the loop */
  bool is_rationing;    /* some realm may have tasks to put off, or that were */
  uint64_t period;      /* a realm's time is counted anew in each */
} Watchdog;

typedef struct RealmState {
  SyncState below;
  Watchdog watchdog;
  bool has_realms_to_unwind; /* some realm may have `needs_unwinding` */
} RealmState;

LAYER_STATE(RealmState, realm_state, edit_realm_state)

#endif
