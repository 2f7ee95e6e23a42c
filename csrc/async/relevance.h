/* What cancellation means for the rejections that follow it. */
#ifndef MICROTASK_VERDICT_H
#define MICROTASK_VERDICT_H

#include "../base/runtime.h"

typedef enum Verdict {
  VERDICT_EXPECTED,   /* it is the cancellation itself */
  VERDICT_SUPPRESSED, /* another failure, which cancellation left with nobody to hear it */
  VERDICT_UNHANDLED
} Verdict;

/* [-0, +0, m] How to report a rejected promise that nothing has handled. */
INTERNAL Verdict judge_rejection(lua_State *L, Runtime *rt, Index promise);

#endif
