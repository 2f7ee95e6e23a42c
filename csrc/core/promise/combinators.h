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

/* [-0, +0, -] Undoes that, for any promise. */
INTERNAL void combinator_tighten(lua_State *L, Runtime *rt, Index promise);

/* [-0, +1, e] Pushes the promise of a new combinator. */
INTERNAL void combinator_start(lua_State *L, Runtime *rt, Rule rule, Index list);

/* [-0, +0, m] Runs a KIND_COMBINATOR job, which counts an item whose value it already has. */
INTERNAL void combinator_count_item(lua_State *L, Runtime *rt, Index combinator);

/* [-0, +?, m] Runs a KIND_ITEM job. */
INTERNAL void combinator_run_item(lua_State *L, Runtime *rt, Index item);

/* [-0, +(0|1), m] The length of a list. For anything else, pushes what is wrong and returns -1. */
INTERNAL lua_Integer list_length(lua_State *L, Runtime *rt, Index list);

#endif
