#include "reaction.h"

#include "../async/wait.h"
#include "../failure/failure.h"

/* A ROLE_RESTORE promise. */
typedef struct Restorer {
  Node node;
  Outcome saved;
} Restorer;

HOT void attach(lua_State *L, Runtime *rt, Index index, Node *promise, Index reaction, Node *node) {
  node->input = promise->outcome;
  if (promise->outcome == OUTCOME_PENDING) {
    reaction_link(L, index, promise, reaction);
    return;
  }
  mark_handled(L, rt, index, promise);
  lua_getiuservalue(L, index, SLOT_RESULT);
  lua_setiuservalue(L, reaction, SLOT_LINK);
  job_enqueue(L, rt, reaction);
}

void reaction_attach(lua_State *L, Runtime *rt, Index promise, Index reaction) {
  attach(L, rt, promise, node_at(L, promise), reaction, node_at(L, reaction));
}

/* [-0, +0, -] Unlinks every withdrawn node, and returns how many nodes are left. */
static uint32_t sweep_reactions(lua_State *L, Index promise) {
  uint32_t live = 0;
  lua_pushvalue(L, promise);
  Index previous = lua_gettop(L);
  Index reaction = push_user_value(L, promise, SLOT_RESULT);
  for (const Node *node; (node = node_at(L, reaction)) != NULL;
       replace_with_user_value(L, SLOT_LINK)) {
    if (node->role == ROLE_NONE) continue;
    set_user_value(L, previous, live++ == 0 ? SLOT_RESULT : SLOT_LINK, reaction);
    lua_copy(L, reaction, previous);
  }
  lua_setiuservalue(L, previous, live == 0 ? SLOT_RESULT : SLOT_LINK);
  lua_pop(L, 1);
  return live;
}

/*
 * The list is singly linked, to keep every promise small. So a withdrawn node stays in place,
 * empty, and a sweep that leaves n nodes earns the promise the credit to skip the next n/2 sweeps.
 */
void reaction_abandon(lua_State *L, Index promise, Index reaction) {
  node_at(L, reaction)->role = ROLE_NONE;
  clear_user_value(L, reaction, SLOT_TARGET);
  clear_user_value(L, reaction, SLOT_CONTEXT);
  Node *node = node_at(L, promise);
  if (node->number > 0) {
    node->number--;
    return;
  }
  uint32_t live = sweep_reactions(L, promise);
  node->number = (live / 2) & NODE_NUMBER_MAX;
  if (live < 2) node->flags &= (uint8_t)~HAS_MORE_REACTIONS;
  if (live < 1) node->flags &= (uint8_t)~HAS_REACTION;
}

/* [-0, +1, m] */
HOT void derive(lua_State *L, Runtime *rt, Index index, Node *promise, Role role, Index handler,
                Index second) {
  Node *node = promise_new(L, rt, sizeof *node, second ? SLOT_EXTRA : SLOT_HANDLER, index);
  Index derived = lua_gettop(L);
  node->role = (uint8_t)role;
  if (handler) set_user_value(L, derived, SLOT_HANDLER, handler);
  if (second) set_user_value(L, derived, SLOT_EXTRA, second);
  attach(L, rt, index, promise, derived, node);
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

/* [-0, +1, -] Moves a user value to the stack, so that a promise does not keep it alive. */
HOT void take_user_value(lua_State *L, Index owner, int slot) {
  lua_getiuservalue(L, owner, slot);
  clear_user_value(L, owner, slot);
}

/* [-1, +0, m] A lone value is resolved again, since it may have become a thenable. */
static void settle_again(lua_State *L, Runtime *rt, Index promise, Outcome outcome) {
  if (outcome == OUTCOME_ONE_VALUE)
    promise_resolve(L, rt, promise, 1);
  else
    promise_settle(L, rt, promise, outcome);
}

void reaction_pass(lua_State *L, Runtime *rt, Index job, Index target) {
  take_user_value(L, job, SLOT_LINK);
  settle_again(L, rt, target, node_at(L, job)->input);
}

/* [-1, +0, m] Rejects a promise with its handler's error. `input` is what the handler was given. */
static void reject_with_error(lua_State *L, Runtime *rt, Index promise, Index input) {
  failure_from_error(L, rt);
  if (node_at(L, promise)->input == OUTCOME_REJECTED) failure_join(L, input);
  promise_settle(L, rt, promise, OUTCOME_REJECTED);
}

/* [-0, +3, -] Pushes the failure, the handler that takes it, and its reason. */
static void push_rejection_call(lua_State *L, Index job, const Node *node) {
  take_user_value(L, job, SLOT_LINK);
  take_user_value(L, job, node->role == ROLE_ON_BOTH ? SLOT_EXTRA : SLOT_HANDLER);
  lua_getiuservalue(L, job + 1, FAILURE_REASON);
  clear_user_value(L, job, SLOT_HANDLER);
}

void reaction_run_handler(lua_State *L, Runtime *rt, Index job, Node *node, Index catcher) {
  bool is_rejection = node->input == OUTCOME_REJECTED;
  if (UNLIKELY(node->role == (is_rejection ? ROLE_ON_FULFILLED : ROLE_ON_REJECTED))) {
    clear_user_value(L, job, SLOT_HANDLER);
    reaction_pass(L, rt, job, job);
    return;
  }
  int arguments = 1;
  Index below_results = job;
  if (UNLIKELY(is_rejection)) {
    push_rejection_call(L, job, node);
    below_results++;
  } else {
    take_user_value(L, job, SLOT_HANDLER);
    take_user_value(L, job, SLOT_LINK);
    if (node->role == ROLE_ON_BOTH) clear_user_value(L, job, SLOT_EXTRA);
    arguments = expand_result(L, node->input);
  }
  if (UNLIKELY(lua_pcall(L, arguments, LUA_MULTRET, catcher) != LUA_OK)) {
    reject_with_error(L, rt, job, job + 1);
    return;
  }
  reserve_stack(L, 0);
  promise_resolve_node(L, rt, job, node, lua_gettop(L) - below_results);
}

/* [-0, +(0|1), -] Pushes the promise's only reaction, if that can take a lone value right now. */
HOT Node *push_next_link(lua_State *L, const Runtime *rt, Index index, const Node *promise,
                         Queue *queue) {
  if (promise->flags != HAS_REACTION || queue->ring.size > 0) return NULL;
  lua_getiuservalue(L, index, SLOT_RESULT);
  Node *next = node_at(L, -1);
  if (next->role == ROLE_ON_FULFILLED && !(next->flags & HAS_CONTEXT) &&
      queue_take_shortcut(rt, queue)) {
    return next;
  }
  lua_pop(L, 1);
  return NULL;
}

/*
 * A ROLE_ON_FULFILLED job with one value. While nothing else is queued, each link of a chain hands
 * its value straight to the next.
 */
void reaction_run_chain(lua_State *L, Runtime *rt, Index job, Node *node, Index catcher,
                        Queue *queue) {
  take_user_value(L, job, SLOT_HANDLER);
  take_user_value(L, job, SLOT_LINK);
  for (;;) {
    if (UNLIKELY(lua_pcall(L, 1, LUA_MULTRET, catcher) != LUA_OK)) {
      reject_with_error(L, rt, job, 0);
      return;
    }
    Index value = job + 1;
    int count = lua_gettop(L) - job;
    Node *next = count == 1 && !may_be_thenable(lua_type(L, value))
                     ? push_next_link(L, rt, job, node, queue)
                     : NULL;
    if (next == NULL) {
      promise_resolve_node(L, rt, job, node, count);
      return;
    }
    lua_pushvalue(L, value);
    commit_result(L, job, node, OUTCOME_ONE_VALUE);
    lua_copy(L, value + 1, job);
    lua_copy(L, value, value + 1);
    take_user_value(L, job, SLOT_HANDLER);
    lua_replace(L, value);
    node = next;
  }
}

/* As the specification has it: resolve with `Promise.resolve(callback()):andThen(restore)`. */
void reaction_run_finally(lua_State *L, Runtime *rt, Index job, Index catcher) {
  Index input = job + 1;
  Index returned = job + 2;
  Index restorer = job + 3;
  take_user_value(L, job, SLOT_LINK);
  take_user_value(L, job, SLOT_HANDLER);
  if (lua_pcall(L, 0, LUA_MULTRET, catcher) != LUA_OK) {
    reject_with_error(L, rt, job, input);
    return;
  }
  reserve_stack(L, 0);
  promise_from(L, rt, lua_gettop(L) - input);
  Restorer *node = (Restorer *)promise_new(L, rt, sizeof *node, SLOT_HANDLER, returned);
  node->node.role = ROLE_RESTORE;
  node->saved = node_at(L, job)->input;
  set_user_value(L, restorer, SLOT_HANDLER, input);
  reaction_attach(L, rt, returned, restorer);
  promise_resolve(L, rt, job, 1);
}

void reaction_run_restore(lua_State *L, Runtime *rt, Index job) {
  const Restorer *node = lua_touserdata(L, job);
  take_user_value(L, job, SLOT_HANDLER);
  if (node->node.input == OUTCOME_REJECTED)
    reaction_pass(L, rt, job, job);
  else
    settle_again(L, rt, job, node->saved);
}

void reaction_run_adopt(lua_State *L, Runtime *rt, Index job) {
  Node *node = node_at(L, job);
  Index inner = job + 1;
  take_user_value(L, job, SLOT_LINK);
  if (node->role == ROLE_ADOPT) {
    node->role = ROLE_PASS;
  } else {
    node->role = ROLE_PASS_FOR;
    Index target = push_user_value(L, job, SLOT_TARGET);
    if (node_at(L, target)->flags & IS_ENROLLED) {
      wait_begin(L, rt, target, job, inner);
      return;
    }
  }
  reaction_attach(L, rt, inner, job);
}
