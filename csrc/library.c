/* The library for hosts: the core with its C API exported, and `mt_open`. */
#ifndef MICROTASK_LIBRARY
#define MICROTASK_LIBRARY
#endif
#include "microtask.c"

#include "core/embed/open.c"
