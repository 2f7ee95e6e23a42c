/* Making promises and settling them. */
#ifndef MICROTASK_PROMISE_H
#define MICROTASK_PROMISE_H

#include "../failure/events.h"
#include "values.h"

/* [-0, +0, m] */
INTERNAL void promises_open(lua_State *L, Runtime *rt, PromiseUpcalls upcalls);

/* [-0, +0, -] Gives the new promise on top a metatable, and the current context in a slot. */
INTERNAL void promise_keep_context_in_slot(lua_State *L, Runtime *rt, Node *promise, int number);

/*
 * [-0, +1, m] Pushes a pending promise of the current context. Only its Node is filled in, and
 * hooks have not heard of it yet.
 */
HOT Node *promise_allocate(lua_State *L, Runtime *rt, Kind kind, size_t size, Slot last_slot) {
  bool needs_slot = current_context(rt)->promise_count < PROMISES_BEFORE_METATABLE;
  int slots = SLOT_NUMBER(last_slot) + needs_slot;
  Node *promise = lua_newuserdatauv(L, size, slots);
  if (UNLIKELY(needs_slot)) {
    *promise = (Node){.kind = kind};
    promise_keep_context_in_slot(L, rt, promise, slots);
    return promise;
  }
  if (UNLIKELY(current_context(rt)->metatable_reference == 0)) context_install_metatable(L, rt);
  const Context *context = current_context(rt);
  *promise = (Node){.kind = kind};
  if (context != context_state(rt)->default_context) {
    promise->context_slot = CONTEXT_IN_METATABLE;
    promise->needs_routing = context->is_in_realm;
  }
  lua_rawgeti(L, LUA_REGISTRYINDEX, context->metatable_reference);
  lua_setmetatable(L, -2);
  return promise;
}

/* [-0, +0, m] Tells the hooks of the promise on top. `parent` is 0 if it has none. */
HOT void promise_announce(lua_State *L, Runtime *rt, Index parent) {
  if (UNLIKELY(rt->features & FEATURE_OBSERVED)) observe_init(L, rt, lua_gettop(L), parent);
}

/* [-0, +1, m] Pushes a pending promise that may be resolved with anything. */
HOT Node *promise_new(lua_State *L, Runtime *rt) {
  Node *promise = promise_allocate(L, rt, KIND_PROMISE, sizeof *promise, JOB_INPUT);
  promise_announce(L, rt, 0);
  return promise;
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

/* [-0, +(0|1), m] If the value is a thenable, pushes its `andThen`. */
INTERNAL bool push_then_method(lua_State *L, const Runtime *rt, Index value);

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
  Node *promise = lua_newuserdatauv(L, sizeof *promise, SLOT_NUMBER(PROMISE_RESULT));
  *promise = (Node){.outcome = OUTCOME_ONE_VALUE};
  push_metatable(L, rt, TYPE_PROMISE);
  lua_setmetatable(L, -2);
  lua_pushvalue(L, value);
  slot_set(L, -2, PROMISE_RESULT);
  return promise;
}

/* [-1, +0, -] Gives the promise its result. Whoever calls this sees to its reactions. */
HOT void commit_result(lua_State *L, Index index, Node *promise, Outcome outcome) {
  slot_set(L, index, PROMISE_RESULT);
  promise->outcome = outcome;
  promise->reactions = REACTIONS_NONE;
}

#endif
