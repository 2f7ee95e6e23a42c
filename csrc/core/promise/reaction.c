#include "reaction.h"

#include "../base/repair_list.h"
#include "../failure/failure.h"
#include "strays.h"

typedef struct Restoring {
  Node node;
  Outcome saved;
} Restoring;

enum { RESTORING_RESULT = SLOT(3, ONLY(KIND_RESTORING)) };

HOT void attach(lua_State *L, Runtime *rt, Index index, Node *promise, Index reaction, Node *node) {
  if (promise->outcome == OUTCOME_PENDING) {
    if (UNLIKELY(node->needs_routing) && !strays_note(L, rt, index, reaction)) return;
    lua_pushvalue(L, reaction);
    reactions_add(L, index, promise, node);
  } else {
    reaction_take_input(L, rt, index, promise, reaction, node);
    job_enqueue_node(L, rt, reaction, node);
  }
}

void reaction_attach(lua_State *L, Runtime *rt, Index promise, Index reaction) {
  attach(L, rt, promise, node_at(L, promise), reaction, node_at(L, reaction));
}

/* [-0, +0, m] */
HOT void set_handler(lua_State *L, Runtime *rt, Node *node, Slot slot, Index handler) {
  lua_pushvalue(L, handler);
  slot_set(L, -2, slot);
  job_note_handler(L, rt, node, handler);
}

/* [-0, +1, m] */
HOT void derive(lua_State *L, Runtime *rt, Index index, Node *promise, Role role, Index handler,
                Index second) {
  Slot last_slot = second ? DERIVED_SECOND_HANDLER : DERIVED_HANDLER;
  Node *node = promise_allocate(L, rt, KIND_DERIVED, sizeof *node, last_slot);
  promise_announce(L, rt, index);
  node->role = role;
  if (role == ROLE_FORWARD) job_mark_foreign(node);
  if (handler) set_handler(L, rt, node, DERIVED_HANDLER, handler);
  if (second) set_handler(L, rt, node, DERIVED_SECOND_HANDLER, second);
  attach(L, rt, index, promise, lua_gettop(L), node);
}

void promise_then(lua_State *L, Runtime *rt, Index index, Node *promise, Index on_fulfilled,
                  Index on_rejected) {
  if (on_fulfilled && !on_rejected)
    derive(L, rt, index, promise, ROLE_ON_FULFILLED, on_fulfilled, 0);
  else if (on_fulfilled)
    derive(L, rt, index, promise, ROLE_ON_BOTH, on_fulfilled, on_rejected);
  else
    derive(L, rt, index, promise, on_rejected ? ROLE_ON_REJECTED : ROLE_FORWARD, on_rejected, 0);
}

void promise_finally(lua_State *L, Runtime *rt, Index promise, Index callback) {
  derive(L, rt, promise, node_at(L, promise), ROLE_FINALLY, callback, 0);
}

/* [-1, +0, m] A lone value is resolved again, since it may have become a thenable. */
static void settle_again(lua_State *L, Runtime *rt, Index promise, Outcome outcome) {
  if (outcome == OUTCOME_ONE_VALUE)
    promise_resolve(L, rt, promise, 1);
  else
    promise_settle(L, rt, promise, outcome);
}

void reaction_pass(lua_State *L, Runtime *rt, Index job) {
  const Node *node = node_at(L, job);
  Index promise = node->kind == KIND_PROXY ? slot_push(L, job, PROXY_PROMISE) : job;
  slot_take(L, job, JOB_INPUT);
  settle_again(L, rt, promise, node->input);
}

/* [-1, +0, m] Rejects a promise with its handler's error. `input` is what the handler was given. */
static void reject_with_error(lua_State *L, Runtime *rt, Index promise, Index input) {
  int note = repair_note(L, rt, promise);
  failure_from_error(L, rt);
  repair_dismiss(rt, note);
  if (node_at(L, promise)->input == OUTCOME_REJECTED) failure_join(L, input);
  promise_settle(L, rt, promise, OUTCOME_REJECTED);
}

/* [-0, +3, -] Pushes the failure, the handler that takes it, and its reason. */
static void push_rejection_call(lua_State *L, Index job, const Node *node) {
  slot_take(L, job, JOB_INPUT);
  slot_take(L, job, node->role == ROLE_ON_BOTH ? DERIVED_SECOND_HANDLER : DERIVED_HANDLER);
  lua_getiuservalue(L, job + 1, FAILURE_REASON);
  slot_clear(L, job, DERIVED_HANDLER);
}

void reaction_run_handler(lua_State *L, Runtime *rt, Index job, Node *node, Index catcher) {
  bool is_rejection = node->input == OUTCOME_REJECTED;
  if (UNLIKELY(node->role == (is_rejection ? ROLE_ON_FULFILLED : ROLE_ON_REJECTED))) {
    slot_clear(L, job, DERIVED_HANDLER);
    reaction_pass(L, rt, job);
    return;
  }
  int arguments = 1;
  Index below_results = job;
  if (UNLIKELY(is_rejection)) {
    push_rejection_call(L, job, node);
    below_results++;
  } else {
    slot_take(L, job, DERIVED_HANDLER);
    slot_take(L, job, JOB_INPUT);
    if (node->role == ROLE_ON_BOTH) slot_clear(L, job, DERIVED_SECOND_HANDLER);
    arguments = expand_result(L, node->input);
  }
  if (UNLIKELY(lua_pcall(L, arguments, LUA_MULTRET, catcher) != LUA_OK)) {
    reject_with_error(L, rt, job, job + 1);
    return;
  }
  reserve_stack(L, 0);
  promise_resolve_node(L, rt, job, node, lua_gettop(L) - below_results);
}

/* [-0, +(0|1), -] Pushes the promise's only reaction, if that could be the next job. */
HOT Node *push_next_in_chain(lua_State *L, const Runtime *rt, Index index, const Node *promise,
                             Queue *queue) {
  if (promise->reactions != REACTIONS_ONE || queue->ring.size > 0 ||
      may_be_thenable(lua_type(L, index + 1)))
    return NULL;
  slot_get(L, index, PROMISE_REACTIONS);
  Node *next = node_at(L, -1);
  if (next->role == ROLE_ON_FULFILLED && !next->needs_routing && !promise->needs_routing &&
      queue_take_shortcut(rt, queue)) {
    return next;
  }
  lua_pop(L, 1);
  return NULL;
}

/*
 * A ROLE_ON_FULFILLED job with one value. While nothing else is queued, each link of a chain hands
 * its value straight to the next. The links pile up on the stack, and are cleared a few at a time.
 */
void reaction_run_chain(lua_State *L, Runtime *rt, Index first, Node *node, Index catcher,
                        Queue *queue) {
  enum { MAX_PILE = 8 };
  slot_take(L, first, DERIVED_HANDLER);
  slot_take(L, first, JOB_INPUT);
  for (Index job = first;;) {
    if (UNLIKELY(lua_pcall(L, 1, LUA_MULTRET, catcher) != LUA_OK)) {
      reject_with_error(L, rt, job, 0);
      return;
    }
    Index value = job + 1;
    int count = lua_gettop(L) - job;
    Node *next = count == 1 ? push_next_in_chain(L, rt, job, node, queue) : NULL;
    if (next == NULL) {
      promise_resolve_node(L, rt, job, node, count);
      return;
    }
    lua_pushvalue(L, value);
    commit_result(L, job, node, OUTCOME_ONE_VALUE);
    job = value + 1;
    if (job > first + MAX_PILE) {
      lua_copy(L, value, first);
      lua_copy(L, job, first + 1);
      value = first;
      job = first + 1;
      lua_settop(L, job);
    }
    node = next;
    node_enter_context(L, rt, job, node);
    slot_take(L, job, DERIVED_HANDLER);
    lua_pushvalue(L, value);
  }
}

static Restoring *restoring_at(lua_State *L, Index index) {
  return node_as(L, index, ONLY(KIND_RESTORING));
}

/* As the specification has it: resolve with `Promise.resolve(callback()):andThen(restore)`. */
void reaction_run_finally(lua_State *L, Runtime *rt, Index job, Index catcher) {
  Index input = job + 1;
  Index returned = job + 2;
  Index restoring = job + 3;
  slot_take(L, job, JOB_INPUT);
  slot_take(L, job, DERIVED_HANDLER);
  if (lua_pcall(L, 0, LUA_MULTRET, catcher) != LUA_OK) {
    reject_with_error(L, rt, job, input);
    return;
  }
  reserve_stack(L, 0);
  promise_from(L, rt, lua_gettop(L) - input);
  promise_allocate(L, rt, KIND_RESTORING, sizeof(Restoring), RESTORING_RESULT)->role = ROLE_OF_KIND;
  restoring_at(L, restoring)->saved = node_at(L, job)->input;
  promise_announce(L, rt, returned);
  slot_store(L, restoring, RESTORING_RESULT, input);
  reaction_attach(L, rt, returned, restoring);
  promise_resolve(L, rt, job, 1);
}

void reaction_run_restore(lua_State *L, Runtime *rt, Index job) {
  const Restoring *node = restoring_at(L, job);
  slot_take(L, job, RESTORING_RESULT);
  if (node->node.input == OUTCOME_REJECTED)
    reaction_pass(L, rt, job);
  else
    settle_again(L, rt, job, node->saved);
}
