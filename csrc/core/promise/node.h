/*
 * A node is a userdata that can wait on a promise's list of reactions and then, unchanged, sit in a
 * queue as a job. A promise is itself a node, so `andThen` and `await` need no second object.
 *
 * A node's kind never changes, and says which struct and which slots it has. Its role says what it
 * will do the next time that it runs as a job. Debug builds check every cast and every use of a
 * slot against the kind.
 */
#ifndef MICROTASK_NODE_H
#define MICROTASK_NODE_H

#include "../context/context.h"
#include "state.h"

typedef enum Kind {
  /* Promises. */
  KIND_PROMISE,
  KIND_DERIVED,   /* made by `andThen`, `catch` or `finally` */
  KIND_RESTORING, /* holds the result that a `finally` callback has delayed */
  KIND_CALL,
  KIND_SHIELD, /* a call that a cancelled await goes on waiting for */
  KIND_OPERATION,
  KIND_REQUEST, /* to a generator */
  KIND_SCOPE_PROMISE,
  /* The rest are not. */
  KIND_GENERATOR,
  KIND_LISTENER, /* waits for a scope to be cancelled */
  KIND_CALLBACK,
  KIND_NATIVE,
  KIND_THENABLE, /* the job that asks a thenable for its result */
  KIND_PROXY,    /* follows a promise on behalf of one from another realm */
  KIND_COMBINATOR,
  KIND_ITEM,
  KIND_WATCHER, /* tells a group that a child has ended */
  KIND_WAKER    /* ends a top-level await */
} Kind;

/* Sets of kinds. */
#define ONLY(kind) (1 << (kind))
#define ALL_KINDS (ONLY(KIND_WAKER + 1) - 1)
#define PROMISE_KINDS (ONLY(KIND_GENERATOR) - 1)

/* A slot is the number of a user value, with the set of kinds that have it. */
typedef int Slot;
#define SLOT(number, kinds) ((kinds) << 4 | (number))
#define SLOT_NUMBER(slot) ((slot)&15)

enum {
  PROMISE_REACTIONS = SLOT(1, PROMISE_KINDS), /* while it is pending: see `reaction_list.h` */
  PROMISE_RESULT = SLOT(1, PROMISE_KINDS),
  REACTION_NEXT = SLOT(2, ALL_KINDS), /* while it is on a list */
  JOB_INPUT = SLOT(2, ALL_KINDS),     /* the result that it reacts to, or what it will follow */
  DERIVED_HANDLER = SLOT(3, ONLY(KIND_DERIVED)),
  DERIVED_SECOND_HANDLER = SLOT(4, ONLY(KIND_DERIVED)),
  CALLBACK_CALLABLE = SLOT(1, ONLY(KIND_CALLBACK)),
  THENABLE_PROMISE = SLOT(1, ONLY(KIND_THENABLE)),
  THENABLE_METHOD = SLOT(3, ONLY(KIND_THENABLE)),
  PROXY_PROMISE = SLOT(1, ONLY(KIND_PROXY))
};

typedef enum Role {
  ROLE_NONE,
  ROLE_ON_FULFILLED, /* its handler takes the values */
  ROLE_ON_REJECTED,  /* its handler takes the reason */
  ROLE_ON_BOTH,      /* its first handler takes the values, and its second the reason */
  ROLE_FINALLY,      /* calls its handler, then settles as its parent did */
  ROLE_FORWARD,      /* made by an `andThen` with no handler; otherwise as PASS */
  ROLE_ADOPT,        /* starts to follow the promise that is its input */
  ROLE_PASS,         /* settles as the promise that it follows did */
  ROLE_FOLLOW,       /* no job: it waits for a thenable to call back */
  ROLE_COLLECT,      /* no job: it waits for the combinator that is its input */
  ROLE_IN_LINE,      /* no job: an operation that has joined the line of a channel or a semaphore */
  ROLE_ASIDE,        /* no job: an operation that has left its line: see `sync/aside.h` */
  ROLE_RESUME,       /* goes on from its await */
  ROLE_INTERRUPT,    /* has its await raise the failure that is its input */
  ROLE_OF_KIND       /* does the one thing that its kind is for */
} Role;

/* How a promise settled, which also tells the form of its result. */
typedef enum Outcome {
  OUTCOME_PENDING,
  OUTCOME_NO_VALUE,
  OUTCOME_ONE_VALUE, /* the value itself */
  OUTCOME_VALUES,    /* a table of them: see `values.h` */
  OUTCOME_REJECTED   /* a failure */
} Outcome;

typedef enum Reactions {
  REACTIONS_NONE,
  REACTIONS_ONE,
  REACTIONS_MANY,
  REACTIONS_INDEXED
} Reactions;

/* Where a node's context is, if not in the slot of that number. */
enum { CONTEXT_IS_DEFAULT = 0, CONTEXT_IN_METATABLE = 15 };

typedef struct Node {
  unsigned role : 4;
  unsigned input : 3;   /* the outcome that it reacts to, which is PENDING while it is on a list */
  unsigned outcome : 3; /* of this promise */
  unsigned kind : 5;
  unsigned context_slot : 4;
  unsigned reactions : 2;
  unsigned needs_routing : 1; /* as a job, it may belong to a realm other than the main one */
  unsigned is_foreign : 1;    /* as a job, its realm may not be that of its context */
  unsigned is_resolved : 1;   /* its resolving functions are spent */
  unsigned is_handled : 1;
  unsigned is_reported : 1;
  unsigned has_site : 1; /* in ROOT_SITES */
  /* The rest are for the layer of async calls. */
  unsigned is_given_up : 1;   /* a cancelled await stopped waiting for it */
  unsigned is_enrolled : 1;   /* its scope and its realm know it */
  unsigned was_cancelled : 1; /* cancellation reached it before it settled */
  unsigned has_raised : 1;    /* its thread remembers a failure */
  unsigned has_unlisted_thread : 1;
} Node;

HOT Node *node_at(lua_State *L, int index) {
  return lua_touserdata(L, index);
}

HOT bool is_one_of(const Node *node, int kinds) {
  return ONLY(node->kind) & kinds;
}

/* For a cast to the struct that those kinds have. */
HOT void *node_as(lua_State *L, int index, int kinds) {
  INVARIANT(is_one_of(node_at(L, index), kinds));
  (void)kinds;
  return lua_touserdata(L, index);
}

HOT int checked_slot(lua_State *L, int node, Slot slot) {
  INVARIANT(is_one_of(node_at(L, node), slot >> 4));
  INVARIANT(node_at(L, node)->context_slot != SLOT_NUMBER(slot));
  (void)L, (void)node;
  return SLOT_NUMBER(slot);
}

/* [-0, +1, -] Returns the value's type. */
HOT int slot_get(lua_State *L, int node, Slot slot) {
  return lua_getiuservalue(L, node, checked_slot(L, node, slot));
}

/* [-0, +1, -] Returns the value's index. */
HOT Index slot_push(lua_State *L, int node, Slot slot) {
  slot_get(L, node, slot);
  return lua_gettop(L);
}

/* [-1, +0, -] */
HOT void slot_set(lua_State *L, int node, Slot slot) {
  int has_slot = lua_setiuservalue(L, node, checked_slot(L, node, slot));
  INVARIANT(has_slot);
  (void)has_slot;
}

/* [-0, +0, -] */
HOT void slot_store(lua_State *L, Index node, Slot slot, Index value) {
  lua_pushvalue(L, value);
  slot_set(L, node, slot);
}

/* [-0, +0, -] */
HOT void slot_clear(lua_State *L, Index node, Slot slot) {
  lua_pushnil(L);
  slot_set(L, node, slot);
}

/* [-0, +1, -] Moves the value to the stack, so that the node does not keep it alive. */
HOT void slot_take(lua_State *L, Index node, Slot slot) {
  slot_get(L, node, slot);
  slot_clear(L, node, slot);
}

/* [-1, +1, -] Replaces the node on top with what one of its slots holds, and returns its type. */
static inline int replace_with_slot(lua_State *L, Slot slot) {
  return replace_with_user_value(L, checked_slot(L, -1, slot));
}

/* [-1, +0, -] Puts the context on top into a slot of the node below it. */
static inline void node_set_context(lua_State *L, Node *node, int number) {
  node->context_slot = (unsigned)number;
  node->needs_routing = ((const Context *)lua_touserdata(L, -1))->is_in_realm;
  lua_setiuservalue(L, -2, number);
}

/* [-0, +(1|2), -] Leaves a node's context on top. That must not be the default one. */
HOT Context *node_get_context(lua_State *L, const Runtime *rt, Index index, const Node *node) {
  if (node->context_slot != CONTEXT_IN_METATABLE) {
    lua_getiuservalue(L, index, (int)node->context_slot);
    return lua_touserdata(L, -1);
  }
  lua_getmetatable(L, index);
  if (lua_topointer(L, -1) == current_context(rt)->metatable) {
    context_push(L, rt);
    return current_context(rt);
  }
  lua_rawgetp(L, -1, rt);
  return lua_touserdata(L, -1);
}

/* [-0, +1, -] Pushes the context that a node was made in. */
static inline Context *node_push_context(lua_State *L, const Runtime *rt, Index index) {
  const Node *node = node_at(L, index);
  if (node->context_slot == CONTEXT_IS_DEFAULT) {
    push_root(L, rt, ROOT_DEFAULT_CONTEXT);
    return context_state(rt)->default_context;
  }
  Context *context = node_get_context(L, rt, index, node);
  if (node->context_slot == CONTEXT_IN_METATABLE) lua_replace(L, -2);
  return context;
}

/* [-0, +0, -] */
static inline Context *node_context(lua_State *L, const Runtime *rt, Index index) {
  Context *context = node_push_context(L, rt, index);
  lua_pop(L, 1);
  return context;
}

/* [-0, +0, -] Makes the node's context the current one, which it usually is already. */
HOT void node_enter_context(lua_State *L, Runtime *rt, Index index, const Node *node) {
  if (node->context_slot == CONTEXT_IS_DEFAULT) {
    context_reset(L, rt);
  } else if (node->context_slot == CONTEXT_IN_METATABLE) {
    lua_getmetatable(L, index);
    if (lua_topointer(L, -1) != current_context(rt)->metatable) {
      lua_rawgetp(L, -1, rt);
      context_enter(L, rt);
    }
    lua_pop(L, 1);
  } else {
    lua_getiuservalue(L, index, (int)node->context_slot);
    context_enter(L, rt);
  }
}

#endif
