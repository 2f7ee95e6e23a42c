/* The state of this layer: the current context, and the realms. See `base/runtime.h`. */
#ifndef MICROTASK_CONTEXT_STATE_H
#define MICROTASK_CONTEXT_STATE_H

#include "../base/runtime.h"

enum {
  ROOT_CONTEXT = BASE_ROOTS_END,
  ROOT_DEFAULT_CONTEXT,
  ROOT_PROMISE_METATABLE, /* see `context.h` */
  ROOT_MAIN_REALM,
  ROOT_REALMS,        /* weak: id to realm */
  ROOT_CLOSED_REALMS, /* bit set of ids, which outlives the realms */
  ROOT_CLOSED_REALM,  /* stands for each closed realm that has been collected */
  ROOT_OVERRUN,       /* the realm that has passed a limit, until its report */
  ROOT_CALL,          /* the string "__call" */
  CONTEXT_ROOTS_END
};

enum { TYPE_PROMISE = BASE_TYPES_END, TYPE_LOCAL, TYPE_RESTORER, TYPE_NAME, CONTEXT_TYPES_END };

typedef struct Context Context;
typedef struct Realm Realm;

/* A realm has a queue, and a context a scope and a clock, without knowing what those hold. */
typedef struct Queue Queue;
typedef struct Scope Scope;
typedef struct Clock Clock;

typedef struct ContextState {
  Runtime below;
  Context *current; /* mirrors ROOT_CONTEXT */
  Context *default_context;
  Context *metatable_context;    /* whose metatable is in ROOT_PROMISE_METATABLE */
  const void *promise_metatable; /* mirrors that root */
  Realm *main_realm;
  lua_Integer realm_ids;
  bool has_realms;   /* other than the main one */
  bool has_clocks;   /* see `clock_choice.h` */
  char wrapper_mark; /* its address tells our wrappers from other C functions */
  /* [-0, +0, -] An upcall: the current realm has changed. */
  void (*realm_changed)(lua_State *L, Runtime *rt);
} ContextState;

LAYER_STATE(ContextState, context_state, edit_context_state)

HOT Context *current_context(const Runtime *rt) {
  return context_state(rt)->current;
}

#endif
