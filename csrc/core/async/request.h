/*
 * A generator's `next`, `throw` and `close` each make a request: a promise of the generator's
 * answer. It joins the generator's backlog, and starts the generator unless that is busy with an
 * earlier one. `generator.h` takes the requests up in turn.
 */
#ifndef MICROTASK_REQUEST_H
#define MICROTASK_REQUEST_H

#include "generator.h"

/* The rest of a C function whose stack holds a generator and a value. May yield. */
INTERNAL int generator_request(lua_State *L, Runtime *rt, RequestKind kind);

#endif
