/* All that the loop needs from the operating system. */
#ifndef MICROTASK_SYSTEM_H
#define MICROTASK_SYSTEM_H

#include "../core/prelude.h"

/* Monotonic milliseconds. */
INTERNAL double system_clock(void);

/* Uses no CPU. A signal ends it early, and so does input on the descriptor unless that is -1. */
INTERNAL void system_wait(double ms, int descriptor);

/* Holds back SIGINT on this thread, or lets it through. Returns whether it was held before. */
INTERNAL bool system_hold_interrupts(bool is_held);

#endif
