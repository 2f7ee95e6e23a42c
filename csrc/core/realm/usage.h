/* What a realm has used, for `realm:stats`. */
#ifndef MICROTASK_USAGE_H
#define MICROTASK_USAGE_H

#include "../context/realm_record.h"
#include "state.h"

typedef struct Usage {
  double time_ms;
  lua_Integer bytes; /* or -1 for a realm with no memory limit of its own */
  lua_Integer calls, timers;
} Usage;

/* Hears that the current realm has changed. The one before must still be alive. */
INTERNAL void usage_follow_context(Runtime *rt);

/* Takes time in which the loop has slept off the current realm's. */
INTERNAL void usage_note_sleep(Runtime *rt, double ms);

/* [-0, +0, m] It takes time in proportion to the calls and timers. */
INTERNAL Usage usage_of_realm(lua_State *L, Runtime *rt, Index realm);

#endif
