/* Opening luv, for the library or for the program, such that it cannot crash the process later. */
#ifndef MICROTASK_LUV_H
#define MICROTASK_LUV_H

#include "../base/runtime.h"

/* [-3, +1, e] Calls luv's loader with its two arguments, and gives the module. */
INTERNAL void luv_open(lua_State *L, const Runtime *rt);

#endif
