/* The library for hosts: the Lua module's sources, and the C API on top of them. */
#include "microtask.c"

#include "embed/calls.c"
#include "embed/open.c"
#include "embed/promises.c"
#include "embed/queues.c"
#include "embed/realms.c"
#include "embed/remote.c"
#include "embed/running.c"
#include "embed/tickets.c"
#include "embed/weak.c"
