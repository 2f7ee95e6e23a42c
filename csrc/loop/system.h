/* All that the loop needs from the operating system. */
#ifndef MICROTASK_SYSTEM_H
#define MICROTASK_SYSTEM_H

#include "../core/prelude.h"

/* Monotonic milliseconds. */
INTERNAL double system_clock(void);

/* Uses no CPU. A signal ends it early. */
INTERNAL void system_wait(double ms);

#endif
