/* Putting the core together. */
#ifndef MICROTASK_CORE_H
#define MICROTASK_CORE_H

#include "../base/runtime.h"

/* [-0, +0, m] Makes a runtime with its main realm and default queue. */
INTERNAL Runtime *core_open(lua_State *L, const Upcalls *upcalls);

#endif
