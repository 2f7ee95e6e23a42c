/* All that the loop needs from the operating system. */
#ifndef MICROTASK_SYSTEM_H
#define MICROTASK_SYSTEM_H

#include "../base/prelude.h"

/* Monotonic milliseconds. */
INTERNAL double system_clock(void);

#define WAIT_DESCRIPTORS 3

/*
 * Uses no CPU. A signal ends it early, and so does input on a descriptor that is not -1. Returns
 * whether the first has input.
 */
INTERNAL bool system_wait(double ms, const int descriptors[WAIT_DESCRIPTORS]);

/* A wakeup ends a wait on its `descriptor`. Any thread may send it, and so may a signal handler. */
typedef struct Wakeup {
  int descriptor, write_descriptor;
} Wakeup;

INTERNAL bool wakeup_open(Wakeup *wakeup);
INTERNAL void wakeup_send(const Wakeup *wakeup);
INTERNAL void wakeup_clear(const Wakeup *wakeup);
INTERNAL void wakeup_close(const Wakeup *wakeup);

/* Has the next SIGINT call `handler`, unless that is NULL. Any other ends the process. */
INTERNAL void system_catch_interrupt(void (*handler)(int signal));

INTERNAL bool system_input_is_terminal(void);

/* Holds back SIGINT on this thread, or lets it through. Returns whether it was held before. */
INTERNAL bool system_hold_interrupts(bool is_held);

#endif
