/*
 * An async generator is a call that pauses at each `yield`, and answers its requests in order.
 *
 * It has two sides. The resumer's side takes up one request at a time: it hands the request to the
 * body, and answers it when the body yields or ends. The body's side is a row of continuations,
 * because JavaScript awaits the value of a `yield`, of a `return` and of a `close`, and each await
 * must take its tick.
 */
#ifndef MICROTASK_GENERATOR_H
#define MICROTASK_GENERATOR_H

#include "activation.h"

typedef enum RequestKind {
  REQUEST_NEXT,
  REQUEST_THROW,
  REQUEST_CLOSE,
  REQUEST_UNWIND /* a THROW from a closed realm, which waits its turn although it is cancelled */
} RequestKind;

typedef struct Generator {
  Member member; /* never enrolled, but it has an age */
  bool is_busy;
} Generator;

static inline Generator *generator_at(lua_State *L, Index index) {
  return node_as(L, index, ONLY(KIND_GENERATOR));
}

/* What `asyncGenerator` returns is a wrapper of this. */
INTERNAL int call_generator_function(lua_State *L);

/* The rest of `yield`. */
INTERNAL int generator_yield(lua_State *L, Runtime *rt);

/* [-0, +0, e] Takes up the next request. Returns how many arguments resume it, or NOT_READY. */
INTERNAL int generator_prepare(lua_State *L, Runtime *rt, Index generator);

/* [-?, +0, m] Settles the current request with what the body has left above the generator. */
INTERNAL void generator_answer(lua_State *L, Runtime *rt, Index generator, CallState state);

#endif
