/* Making promises and settling them. */
#ifndef MICROTASK_PROMISE_H
#define MICROTASK_PROMISE_H

#include <string.h>

#include "../context/context.h"
#include "node.h"
#include "observe.h"

/* [-0, +0, m] The part of `promise_new` that most programs skip. */
INTERNAL void promise_introduce(lua_State *L, Runtime *rt, Index parent, bool has_context);

/* [-0, +1, m] Pushes a pending promise of the current context. `parent` is for hooks; 0 if none. */
HOT Node *promise_new(lua_State *L, Runtime *rt, size_t size, int slots, Index parent) {
  bool has_context = rt->context != NULL;
  bool is_plain = !has_context && rt->features == 0;
  if (UNLIKELY(!is_plain) && slots < SLOT_CONTEXT) slots = SLOT_CONTEXT;
  Node *promise = memset(lua_newuserdatauv(L, size, slots), 0, size);
  push_metatable(L, rt, TYPE_PROMISE);
  lua_setmetatable(L, -2);
  if (UNLIKELY(!is_plain)) promise_introduce(L, rt, parent, has_context);
  return promise;
}

/* [-0, +1, m] Pushes a pending promise that may be resolved with anything. */
HOT Node *promise_new_plain(lua_State *L, Runtime *rt) {
  return promise_new(L, rt, sizeof(Node), SLOT_LINK, 0);
}

/* [-0, +0, -] */
HOT Node *test_promise(lua_State *L, const Runtime *rt, int value) {
  return test_type(L, rt, value, TYPE_PROMISE);
}

/* [-1, +0, m] Settles a promise with the result on top, and queues its reactions. */
INTERNAL void promise_settle(lua_State *L, Runtime *rt, Index promise, Outcome outcome);

/* [-n, +0, m] Fulfils a promise with the `n` values on top, or has it follow a lone thenable. */
INTERNAL void promise_resolve_node(lua_State *L, Runtime *rt, Index index, Node *promise, int n);

static inline void promise_resolve(lua_State *L, Runtime *rt, Index promise, int n) {
  promise_resolve_node(L, rt, promise, node_at(L, promise), n);
}

/* [-1, +0, m] Rejects a promise with the reason on top, recording the caller's frames. */
INTERNAL void promise_reject(lua_State *L, Runtime *rt, Index promise);

/* [-n, +1, m] `Promise.resolve`: replaces the `n` values on top with a promise of them. */
INTERNAL Node *promise_from(lua_State *L, Runtime *rt, int n);

/* [-0, +3, m] Pushes a promise and the two functions that resolve and reject it. */
INTERNAL void promise_with_resolvers(lua_State *L, Runtime *rt);

/* [-0, +2, m] Pushes the functions that resolve and reject a Deferred. */
INTERNAL void promise_push_resolvers(lua_State *L, Index deferred);

/* [-1, +0, m] Takes an executor's or a thenable's failure, which counts only if it comes first. */
INTERNAL void reject_unless_resolved(lua_State *L, Runtime *rt, Index deferred, Index promise);

/* [-0, +2, e] `Promise.new`. The promise is on top. */
INTERNAL void promise_execute(lua_State *L, Runtime *rt, Index executor);

/* [-(n+1), +1, e] `Promise.try`. */
INTERNAL void promise_try(lua_State *L, Runtime *rt, int n);

/* [-0, +0, e] Runs a ROLE_THENABLE job. */
INTERNAL void thenable_run(lua_State *L, Runtime *rt, Index job);

/* [-0, +(0|1), m] If the value is a thenable, pushes its `andThen`. */
INTERNAL bool push_then_method(lua_State *L, const Runtime *rt, Index value);

/* [-n, +1, m] Replaces the `n` values on top with a table of them. */
INTERNAL void pack_values(lua_State *L, int n);

/* [-1, +n, m] Replaces a table of values with the values. */
INTERNAL int unpack_values(lua_State *L);

/* [-1, +n, m] Replaces a fulfilled promise's result with its values. */
HOT int expand_result(lua_State *L, Outcome outcome) {
  if (outcome == OUTCOME_ONE_VALUE) return 1;
  if (outcome == OUTCOME_VALUES) return unpack_values(L);
  lua_pop(L, 1);
  return 0;
}

/* Whether a value of this Lua type could be a thenable. */
HOT bool may_be_thenable(int type) {
  return type == LUA_TTABLE || type == LUA_TUSERDATA;
}

/* Whether a promise of this value would never change, and nobody would hear of its making. */
HOT bool is_final_value(lua_State *L, const Runtime *rt, int value) {
  return !may_be_thenable(lua_type(L, value)) && !(rt->features & FEATURE_OBSERVED);
}

/* [-0, +1, m] A promise of such a value needs neither a link nor a context. */
HOT Node *promise_of_value(lua_State *L, Runtime *rt, Index value) {
  Node *promise = lua_newuserdatauv(L, sizeof *promise, SLOT_RESULT);
  *promise = (Node){.outcome = OUTCOME_ONE_VALUE};
  push_metatable(L, rt, TYPE_PROMISE);
  lua_setmetatable(L, -2);
  lua_pushvalue(L, value);
  lua_setiuservalue(L, -2, SLOT_RESULT);
  return promise;
}

/* [-1, +0, -] Gives the promise its result. Whoever calls this sees to its reactions. */
HOT void commit_result(lua_State *L, Index index, Node *promise, Outcome outcome) {
  lua_setiuservalue(L, index, SLOT_RESULT);
  promise->outcome = (uint8_t)outcome;
  promise->flags &= (uint8_t) ~(HAS_REACTION | HAS_MORE_REACTIONS);
}

#endif
