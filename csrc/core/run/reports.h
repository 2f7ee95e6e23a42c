/* Reporting the rejections that nothing has handled, once their queue is empty. */
#ifndef MICROTASK_REPORTS_H
#define MICROTASK_REPORTS_H

#include "../promise/rejections.h"
#include "state.h"

/*
 * [-0, +0, e] Makes one pass of reports, and says whether a listener ran. With `only_if_heard`, a
 * rejection that no listener may hear of is left for the loop.
 */
INTERNAL bool rejections_report(lua_State *L, Runtime *rt, bool only_if_heard);

/* [-0, +0, -] How many are still unhandled and would be reported. */
INTERNAL lua_Integer rejections_count(lua_State *L, Runtime *rt);

static inline bool rejections_are_waiting(const Runtime *rt) {
  return promise_state(rt)->rejected_count > 0 || promise_state(rt)->handled_late_count > 0 ||
         run_state(rt)->batch_next < run_state(rt)->batch_size;
}

#endif
