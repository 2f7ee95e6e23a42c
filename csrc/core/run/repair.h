/* Finishing what a lack of memory has cut short. `base/repair_list.h` says how that is known. */
#ifndef MICROTASK_REPAIR_H
#define MICROTASK_REPAIR_H

#include "state.h"

/* [-0, +0, e] No job may be running. If memory is still short, the rest waits for the next time. */
INTERNAL void repairs_run(lua_State *L, Runtime *rt);

static inline bool repairs_are_waiting(const Runtime *rt) {
  return rt->repair_count > 0 || realm_state(rt)->has_realms_to_unwind;
}

#endif
