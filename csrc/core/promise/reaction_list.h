/*
 * The nodes that wait on a pending promise. They are linked through REACTION_NEXT, newest first.
 *
 * One link in each node keeps promises small, but taking a node from deep in a long list would then
 * mean a search. So the first time that happens, the list gets an index: a table from each node to
 * the next newer one, which takes the newest node's place in PROMISE_REACTIONS and holds it at [1].
 *
 * A promise is *loose* while the runtime holds it only weakly, because nothing waits for it. Its
 * list is then empty but counts as having many nodes, so that the quick way to add a first one need
 * not test for that.
 */
#ifndef MICROTASK_REACTION_LIST_H
#define MICROTASK_REACTION_LIST_H

#include "node.h"

/* [-1, +0, m] The part of `reactions_add` for a list that is not empty. */
INTERNAL void reactions_add_further(lua_State *L, Index promise);

/* [-0, +1, -] Pushes the newest node, or else nil. */
INTERNAL void reactions_push_newest(lua_State *L, Index promise);

/* [-0, +0, -] For a promise that is pending. */
INTERNAL bool reactions_are_none(lua_State *L, Index promise);

/* Has the upcall `promise_wanted` made when the promise, which has no reaction, gets one. */
static inline void reactions_mark_loose(Node *promise) {
  promise->reactions = REACTIONS_MANY;
}

/* [-0, +1, -] Reverses the links, and pushes the oldest node. The promise must settle next. */
INTERNAL void reactions_reverse(lua_State *L, Index promise);

/*
 * [-0, +0, m] Makes sure that `reactions_remove` will be quick. It may run a finalizer, so it also
 * says whether the node is still on the list.
 */
INTERNAL bool reactions_prepare_removal(lua_State *L, Index promise, Index reaction);

/* [-0, +0, -] The node must be on the list. */
INTERNAL void reactions_remove(lua_State *L, Index promise, Index reaction);

/* [-1, +0, m] Adds the node on top, whose REACTION_NEXT must be nil. Runs no finalizer. */
HOT void reactions_add(lua_State *L, Index index, Node *promise, Node *reaction) {
  if (promise->reactions == REACTIONS_NONE) {
    promise->reactions = REACTIONS_ONE;
    slot_set(L, index, PROMISE_REACTIONS);
  } else {
    reactions_add_further(L, index);
  }
  reaction->input = OUTCOME_PENDING;
}

#endif
