/* Rejections that nothing has handled, from the moment they happen until they are reported. */
#ifndef MICROTASK_REJECTIONS_H
#define MICROTASK_REJECTIONS_H

#include "../base/runtime.h"

/* [-0, +0, m] */
INTERNAL void rejections_track(lua_State *L, Runtime *rt, Index promise);

/* [-0, +0, m] Hears that a promise got a handler after it was reported. */
INTERNAL void rejections_handled_late(lua_State *L, Runtime *rt, Index promise);

/* [-0, +0, m] Hears that a queue with held rejections is empty. */
INTERNAL void rejections_release(lua_State *L, Runtime *rt, Index queue);

static inline bool rejections_are_waiting(const Runtime *rt) {
  return rt->rejected_count > 0 || rt->handled_late_count > 0 || rt->batch_next < rt->batch_size;
}

#endif
