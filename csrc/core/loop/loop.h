/* Making a runtime with its loop, and ending it when the state closes. */
#ifndef MICROTASK_LOOP_H
#define MICROTASK_LOOP_H

#include "state.h"

/* [-0, +0, m] */
INTERNAL Runtime *loop_open(lua_State *L);

#endif
