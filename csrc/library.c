/* The library for hosts: the core with its C API exported, and the base rock's other modules. */
#define MICROTASK_LIBRARY
#include "microtask.c"

#include "embed/open.c"
