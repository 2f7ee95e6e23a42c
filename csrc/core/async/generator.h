/* Async generators: a call that pauses at each `yield`, and answers requests in order. */
#ifndef MICROTASK_GENERATOR_H
#define MICROTASK_GENERATOR_H

#include "activation.h"

typedef enum RequestKind {
  REQUEST_NEXT,
  REQUEST_THROW,
  REQUEST_CLOSE,
  REQUEST_UNWIND /* a THROW from a closed realm, which waits its turn although it is cancelled */
} RequestKind;

/* What `asyncGenerator` returns is a wrapper of this. */
INTERNAL int call_generator_function(lua_State *L);

/* The rest of a C function whose stack holds a generator and a value. May yield. */
INTERNAL int generator_request(lua_State *L, Runtime *rt, RequestKind kind);

/* The rest of `yield`. */
INTERNAL int generator_yield(lua_State *L, Runtime *rt);

/* [-0, +0, e] Takes up the next request. Returns how many arguments resume it, or NOT_READY. */
INTERNAL int generator_prepare(lua_State *L, Runtime *rt, Index generator);

/* [-?, +0, m] Settles the current request with what the body has left above the generator. */
INTERNAL void generator_answer(lua_State *L, Runtime *rt, Index generator, CallState state);

#endif
