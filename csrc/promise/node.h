/*
 * Nodes: the userdata that wait on a promise's reaction list and then, unchanged, sit in a queue
 * as its job. A promise is itself a node, so `andThen` and `await` need no second object.
 */
#ifndef MICROTASK_NODE_H
#define MICROTASK_NODE_H

#include "../base/prelude.h"

/* A node has only as many of these user values as it needs. */
enum {
  SLOT_RESULT = 1, /* a pending promise's newest reaction, then its result */
  SLOT_TARGET = 1, /* what a node that is no promise acts on */
  SLOT_LINK,       /* the next reaction of the list, then the job's input */
  SLOT_HANDLER,
  SLOT_CONTEXT,
  SLOT_EXTRA
};

/* What a node does when it runs as a job. */
typedef enum Role {
  ROLE_NONE,         /* nothing: an await that was given up */
  ROLE_ON_FULFILLED, /* promise: HANDLER takes the values */
  ROLE_ON_REJECTED,  /* promise: HANDLER takes the reason */
  ROLE_ON_BOTH,      /* promise: HANDLER takes the values, EXTRA the reason */
  ROLE_FINALLY,      /* promise: calls HANDLER, then settles as its parent did */
  ROLE_FORWARD,      /* promise: made by an `andThen` with no handler; otherwise as PASS */
  ROLE_PASS,         /* promise: settles as its parent did */
  ROLE_RESTORE,      /* promise: settles with the result saved in HANDLER, unless rejected */
  ROLE_ADOPT,        /* promise: starts to follow the promise in LINK */
  ROLE_RESUME,       /* async call: goes on from its await */
  ROLE_ADOPT_FOR,    /* ADOPT, on behalf of TARGET */
  ROLE_PASS_FOR,     /* PASS, on behalf of TARGET */
  ROLE_RESUME_FOR,   /* RESUME, on behalf of TARGET */
  ROLE_THENABLE,     /* calls the method in HANDLER on the thenable in LINK, to resolve TARGET */
  ROLE_ITEM,         /* gives one item's outcome to the combinator in TARGET */
  ROLE_COMBINATOR,   /* counts one item whose outcome it already has */
  ROLE_END_SCOPE,    /* ends the scope in TARGET */
  ROLE_WAKE,         /* ends a top-level await */
  ROLE_CALLBACK,     /* calls HANDLER */
  ROLE_NATIVE        /* calls a C callback */
} Role;

/* How a promise settled, which also tells the form of its result. */
typedef enum Outcome {
  OUTCOME_PENDING,
  OUTCOME_NO_VALUE,
  OUTCOME_ONE_VALUE, /* the value itself */
  OUTCOME_VALUES,    /* a table of them, with the count at [0] */
  OUTCOME_REJECTED   /* a failure */
} Outcome;

/* What made a promise. A cancelled await waits for some kinds and not for others. */
typedef enum Origin {
  ORIGIN_PLAIN,
  ORIGIN_CALL,
  ORIGIN_SHIELD,
  ORIGIN_OPERATION,
  ORIGIN_REQUEST,
  ORIGIN_SCOPE,
  ORIGIN_LISTENER, /* not a promise: waits for its scope to be cancelled */
  ORIGIN_GENERATOR /* not a promise: the call that runs a generator's body */
} Origin;

enum {
  HAS_CONTEXT = 1 << 0,
  HAS_REACTION = 1 << 1,
  HAS_MORE_REACTIONS = 1 << 2,
  IS_RESOLVED = 1 << 3, /* its resolving functions are spent */
  IS_HANDLED = 1 << 4,
  IS_REPORTED = 1 << 5,
  IS_GIVEN_UP = 1 << 6, /* a cancelled await stopped waiting for it */
  IS_ENROLLED = 1 << 7  /* it is a Member, and its scope and realm know it */
};

#define NODE_NUMBER_MAX ((1 << 28) - 1)

typedef struct Node {
  uint8_t role;
  uint8_t outcome; /* of this promise */
  uint8_t input;   /* the outcome that this job reacts to */
  uint8_t flags;
  uint32_t origin : 4;
  uint32_t number : 28; /* an item's position, or a promise's credit: see `reaction_abandon` */
} Node;

/* An async call is its own promise. HANDLER keeps its coroutine alive. */
typedef struct Call {
  Node node;
  lua_State *thread; /* NULL once the body has ended */
} Call;

/* A promise that has resolving functions. They find the runtime through it. */
typedef struct Deferred {
  Node node;
  Runtime *rt;
} Deferred;

/* A node that cancellation can reach. EXTRA is the node that waits on its behalf. */
typedef struct Member {
  union {
    Node node;
    Call call;
    Deferred deferred;
  };
  uint64_t serial; /* orders members by age */
  int scope_place, realm_place;
  bool was_cancelled; /* cancellation reached it before it settled */
} Member;

HOT Node *node_at(lua_State *L, int index) {
  return lua_touserdata(L, index);
}

#endif
