/* `Promise.all`, `allSettled`, `any` and `race`. */
#ifndef MICROTASK_COMBINATORS_H
#define MICROTASK_COMBINATORS_H

#include "node.h"

typedef enum Rule { RULE_ALL, RULE_ALL_SETTLED, RULE_ANY, RULE_RACE } Rule;

enum {
  COMBINATOR_RESULTS = SLOT(3, ONLY(KIND_COMBINATOR)), /* the list of what has come in */
  ITEM_COMBINATOR = SLOT(1, ONLY(KIND_ITEM))
};

/* [-0, +0, m] */
INTERNAL void combinators_open(lua_State *L, Runtime *rt);

/* [-0, +1, -] */
INTERNAL void combinator_push_promise(lua_State *L, Index combinator);

/*
 * [-0, +0, m] Hears that something has stopped waiting for a promise. If that is a combinator's,
 * and nothing else waits for it, the combinator will leave its sources once the promise is
 * collected.
 */
INTERNAL void combinator_loosen(lua_State *L, Runtime *rt, Index promise);

/* [-0, +0, m] Undoes that, for any promise, and wakes its sources. Runs no finalizer. */
INTERNAL void combinator_resume(lua_State *L, Runtime *rt, Index promise);

/* [-0, +0, m] Tells the sources of a ROLE_COLLECT promise that the program has come back to it. */
INTERNAL void combinator_wake_sources(lua_State *L, Runtime *rt, Index promise);

/*
 * [-0, +0, m] Whether a closed realm's item may leave its source, because nothing waits for the
 * combinator. If so the caller takes it off, and it returns when the program comes back.
 */
INTERNAL bool combinator_spares_item(lua_State *L, Runtime *rt, Index item);

/* [-0, +0, -] The rest of the next function. */
INTERNAL bool promise_is_abandoned_slowly(lua_State *L, Index promise);

/*
 * [-0, +0, -] Whether a pending promise has lost a race or had its await cancelled, and nothing
 * waits for it now. It also is if only combinators wait for it, and they are abandoned themselves.
 */
HOT bool promise_is_abandoned(lua_State *L, const Runtime *rt, Index promise) {
  const Node *node = node_at(L, promise);
  return (node->is_handled || node->is_given_up || promise_state(rt)->has_loosened_combinators) &&
         promise_is_abandoned_slowly(L, promise);
}

/* [-0, +1, e] Pushes the promise of a new combinator. */
INTERNAL void combinator_start(lua_State *L, Runtime *rt, Rule rule, Index list);

/* [-0, +0, m] Runs a KIND_COMBINATOR job, which counts an item whose value it already has. */
INTERNAL void combinator_count_item(lua_State *L, Runtime *rt, Index combinator);

/* [-0, +?, m] Runs a KIND_ITEM job. */
INTERNAL void combinator_run_item(lua_State *L, Runtime *rt, Index item);

/* [-0, +(0|1), m] The length of a list. For anything else, pushes what is wrong and returns -1. */
INTERNAL lua_Integer list_length(lua_State *L, Runtime *rt, Index list);

#endif
