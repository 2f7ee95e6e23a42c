/* `Promise.all`, `allSettled`, `any` and `race`. */
#ifndef MICROTASK_COMBINATORS_H
#define MICROTASK_COMBINATORS_H

#include "node.h"

typedef enum Rule { RULE_ALL, RULE_ALL_SETTLED, RULE_ANY, RULE_RACE } Rule;

enum {
  COMBINATOR_PROMISE = SLOT(1, ONLY(KIND_COMBINATOR)),
  COMBINATOR_RESULTS = SLOT(3, ONLY(KIND_COMBINATOR)), /* the list of what has come in */
  ITEM_COMBINATOR = SLOT(1, ONLY(KIND_ITEM))
};

/* [-0, +1, e] Pushes the combinator's promise. */
INTERNAL void combinator_start(lua_State *L, Runtime *rt, Rule rule, Index list);

/* [-0, +0, m] Runs a KIND_COMBINATOR job, which counts an item whose value it already has. */
INTERNAL void combinator_count_item(lua_State *L, Runtime *rt, Index combinator);

/* [-0, +?, m] Runs a KIND_ITEM job. */
INTERNAL void combinator_run_item(lua_State *L, Runtime *rt, Index item);

/* [-0, +(0|1), m] The length of a list. For anything else, pushes what is wrong and returns -1. */
INTERNAL lua_Integer list_length(lua_State *L, Runtime *rt, Index list);

#endif
