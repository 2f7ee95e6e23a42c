/*
 * Cancelling a scope rejects many promises that nothing will handle, and a report of each would be
 * noise. So before a rejection is reported, its reason is compared with those of the cancellations
 * that the promise was part of.
 */
#ifndef MICROTASK_RELEVANCE_H
#define MICROTASK_RELEVANCE_H

#include "../base/shared_tables.h"
#include "state.h"

typedef enum Relevance {
  RELEVANCE_EXPECTED,   /* it is the cancellation itself */
  RELEVANCE_SUPPRESSED, /* another failure, which cancellation left with nobody to hear it */
  RELEVANCE_UNHANDLED
} Relevance;

/* [-0, +0, m] How to report a rejected promise that nothing has handled. */
INTERNAL Relevance relevance_of_rejection(lua_State *L, Runtime *rt, Index promise);

/* [-0, +0, m] The error on top has been reported, so the promises that it rejects need not be. */
static inline void relevance_note_reported(lua_State *L, Runtime *rt) {
  add_to_root_set(L, rt, ROOT_STOPS, lua_gettop(L));
}

#endif
