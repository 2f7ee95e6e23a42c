#include "promise.h"

#include "../base/errors.h"
#include "../base/repair_list.h"
#include "../failure/failure.h"
#include "../failure/origin.h"
#include "job.h"
#include "reaction_list.h"
#include "rejections.h"

/* As Lua's own limit on a chain of `__index` tables, which may be a cycle. */
#define MAX_INDEX_CHAIN 2000

void promises_open(lua_State *L, Runtime *rt, PromiseUpcalls upcalls) {
  edit_promise_state(rt)->upcalls = upcalls;
  new_root_table(L, rt, ROOT_REJECTED, NULL);
  new_root_table(L, rt, ROOT_HANDLED_LATE, NULL);
  new_root_table(L, rt, ROOT_GIVEN_UP, "k");
  new_root_table(L, rt, ROOT_SITES, "k");
  lua_pushliteral(L, "andThen");
  set_root(L, rt, ROOT_AND_THEN);
  lua_pushliteral(L, "__index");
  set_root(L, rt, ROOT_INDEX);
}

void promise_keep_context_in_slot(lua_State *L, Runtime *rt, Node *promise, int number) {
  push_metatable(L, rt, TYPE_PROMISE);
  lua_setmetatable(L, -2);
  context_push(L, rt);
  node_set_context(L, promise, number);
  if (current_context(rt)->promise_count < PROMISES_BEFORE_METATABLE)
    current_context(rt)->promise_count++;
}

/* [-0, +0, m] Reserves a slot for every reaction, so that running out of memory loses none. */
static void reserve_reactions(lua_State *L, Runtime *rt, Index promise, Outcome outcome) {
  uint64_t batch = next_serial(rt);
  reactions_push_newest(L, promise);
  Index reaction = lua_gettop(L);
  for (Node *node; (node = node_at(L, reaction)) != NULL; replace_with_slot(L, REACTION_NEXT)) {
    /* Which handler will run, and so which queue is needed, depends on the outcome. */
    if (node->role == ROLE_ON_BOTH) node->input = outcome;
    if (node->role != ROLE_NONE) job_reserve(L, rt, reaction, batch);
  }
  lua_pop(L, 1);
}

/* [-1, +0, m] */
static void settle_with_any_reactions(lua_State *L, Runtime *rt, Index index, Node *promise,
                                      Outcome outcome) {
  Index result = lua_gettop(L);
  Index reaction = result + 1;
  int note = repair_note(L, rt, index);
  reserve_stack(L, 0);
  reserve_reactions(L, rt, index, outcome);
  repair_dismiss(rt, note);
  reactions_reverse(L, index);
  lua_pushvalue(L, result);
  commit_result(L, index, promise, outcome);
  for (Node *node; (node = node_at(L, reaction)) != NULL; lua_replace(L, reaction)) {
    slot_take(L, reaction, REACTION_NEXT);
    if (node->role == ROLE_NONE) continue;
    promise->is_handled = true;
    node->input = outcome;
    if (node->role != ROLE_RESUME) slot_store(L, reaction, JOB_INPUT, result);
    job_enqueue_node(L, rt, reaction, node);
  }
  lua_settop(L, result - 1);
}

/* [-1, +0, m] An await reads the result from the promise, so it needs no input. */
HOT void settle_with_one_reaction(lua_State *L, Runtime *rt, Index index, Node *promise,
                                  Outcome outcome) {
  slot_get(L, index, PROMISE_REACTIONS);
  Node *node = node_at(L, -1);
  if (UNLIKELY(!can_enqueue_directly(rt, node) || node->role == ROLE_NONE)) {
    lua_pop(L, 1);
    settle_with_any_reactions(L, rt, index, promise, outcome);
    return;
  }
  node->input = outcome;
  if (node->role != ROLE_RESUME) {
    lua_pushvalue(L, -2);
    slot_set(L, -2, JOB_INPUT);
  }
  job_enqueue_directly(L, rt);
  promise->is_handled = true;
  commit_result(L, index, promise, outcome);
}

static void after_settling(lua_State *L, Runtime *rt, Index index, const Node *promise) {
  luaL_checkstack(L, LUA_MINSTACK / 2, NULL);
  if (promise->is_enrolled) promise_state(rt)->upcalls.member_settled(L, rt, index);
  if (promise->outcome == OUTCOME_REJECTED) {
    if (promise->has_site) rejections_apply_site(L, rt, index);
    if (!promise->is_handled) rejections_track(L, rt, index);
  }
  if (rt->features & FEATURE_OBSERVED) observe_settled(L, rt, index);
}

/* [-1, +0, m] Does nothing to a promise that a cancellation has already settled. */
HOT void settle(lua_State *L, Runtime *rt, Index index, Node *promise, Outcome outcome) {
  if (UNLIKELY(promise->outcome != OUTCOME_PENDING)) {
    lua_pop(L, 1);
    return;
  }
  if (promise->reactions == REACTIONS_NONE)
    commit_result(L, index, promise, outcome);
  else if (promise->reactions == REACTIONS_ONE)
    settle_with_one_reaction(L, rt, index, promise, outcome);
  else
    settle_with_any_reactions(L, rt, index, promise, outcome);
  if (outcome == OUTCOME_REJECTED || promise->is_enrolled || (rt->features & FEATURE_OBSERVED)) {
    after_settling(L, rt, index, promise);
  }
}

void promise_settle(lua_State *L, Runtime *rt, Index promise, Outcome outcome) {
  settle(L, rt, promise, node_at(L, promise), outcome);
}

/* [-0, +0, -] Gives the failure on top the promise's context, if only the library raised it. */
static void place_unless_users(lua_State *L, const Runtime *rt, Index promise) {
  Index failure = lua_gettop(L);
  if (node_push_context(L, rt, promise)->has_locals && !failure_is_users(L, rt, failure))
    failure_place(L);
  lua_settop(L, failure);
}

void promise_reject(lua_State *L, Runtime *rt, Index promise) {
  int note = repair_note(L, rt, promise);
  failure_here(L, rt);
  repair_dismiss(rt, note);
  place_unless_users(L, rt, promise);
  promise_settle(L, rt, promise, OUTCOME_REJECTED);
}

/* [-1, +1, -] Replaces a value with its metatable's `__index` if that is a table. */
static bool follow_index(lua_State *L, const Runtime *rt) {
  if (!lua_getmetatable(L, -1)) return false;
  push_root(L, rt, ROOT_INDEX);
  bool is_table = lua_rawget(L, -2) == LUA_TTABLE;
  lua_replace(L, -3);
  lua_pop(L, 1);
  return is_table;
}

bool push_then_method(lua_State *L, const Runtime *rt, Index value) {
  lua_pushvalue(L, value);
  bool is_table = lua_istable(L, value) || follow_index(L, rt);
  for (int hops = 0; is_table && hops < MAX_INDEX_CHAIN; hops++) {
    push_root(L, rt, ROOT_AND_THEN);
    if (lua_rawget(L, -2) != LUA_TNIL) {
      lua_remove(L, -2);
      if (is_callable(L, lua_gettop(L))) return true;
      break;
    }
    lua_pop(L, 1);
    is_table = follow_index(L, rt);
  }
  lua_pop(L, 1);
  return false;
}

/*
 * [-0, +0, -] The jobs of an adoption belong to the realm that resolved the promise. An enrolled
 * one always does them itself, so that cancellation can withdraw it.
 */
static bool can_adopt_for_itself(lua_State *L, const Runtime *rt, Index index,
                                 const Node *promise) {
  if (!promise->needs_routing && !current_context(rt)->is_in_realm) return true;
  return promise->is_enrolled || node_context(L, rt, index)->realm == current_context(rt)->realm;
}

/* [-1, +0, m] Has the promise follow the one on top, from the next tick on. */
static void adopt(lua_State *L, Runtime *rt, Index index, Node *promise) {
  Index inner = lua_gettop(L);
  if (lua_rawequal(L, inner, index)) {
    lua_pop(L, 1);
    push_error(L, rt, "TypeError", "a promise cannot be resolved with itself");
    promise_reject(L, rt, index);
    return;
  }
  Index job = index;
  if (!can_adopt_for_itself(L, rt, index, promise)) {
    job_new(L, rt, KIND_PROXY, sizeof(Node), JOB_INPUT);
    job = inner + 1;
    slot_store(L, job, PROXY_PROMISE, index);
  }
  node_at(L, job)->role = ROLE_ADOPT;
  slot_store(L, job, JOB_INPUT, inner);
  job_enqueue(L, rt, job);
  lua_settop(L, inner - 1);
}

/* [-2, +0, m] Has the promise follow a thenable, which is on top below its method. */
static void follow_thenable(lua_State *L, Runtime *rt, Index index, Node *promise) {
  Index method = lua_gettop(L);
  Index job = method + 1;
  job_note_handler(L, rt, job_new(L, rt, KIND_THENABLE, sizeof(Node), THENABLE_METHOD), method);
  slot_store(L, job, THENABLE_PROMISE, index);
  slot_store(L, job, JOB_INPUT, method - 1);
  slot_store(L, job, THENABLE_METHOD, method);
  job_enqueue(L, rt, job);
  lua_settop(L, method - 2);
  promise->role = ROLE_FOLLOW;
  if (promise->is_enrolled) promise_state(rt)->upcalls.member_follows_thenable(L, rt, index);
}

/* [-1, +0, m] */
static void resolve_with_object(lua_State *L, Runtime *rt, Index index, Node *promise) {
  bool is_promise = test_promise(L, rt, -1) != NULL;
  if (!is_promise && !push_then_method(L, rt, lua_gettop(L))) {
    promise_settle(L, rt, index, OUTCOME_ONE_VALUE);
    return;
  }
  int note = repair_note(L, rt, index);
  if (is_promise)
    adopt(L, rt, index, promise);
  else
    follow_thenable(L, rt, index, promise);
  repair_dismiss(rt, note);
}

void promise_resolve_node(lua_State *L, Runtime *rt, Index index, Node *promise, int n) {
  Outcome outcome = OUTCOME_ONE_VALUE;
  if (n == 0) {
    lua_pushnil(L);
    outcome = OUTCOME_NO_VALUE;
  } else if (UNLIKELY(n > 1)) {
    int note = repair_note(L, rt, index);
    pack_values(L, n);
    repair_dismiss(rt, note);
    outcome = OUTCOME_VALUES;
  } else if (may_be_thenable(lua_type(L, -1))) {
    resolve_with_object(L, rt, index, promise);
    return;
  }
  settle(L, rt, index, promise, outcome);
}

Node *promise_from(lua_State *L, Runtime *rt, int n) {
  Node *promise = NULL;
  if (n == 1 && is_final_value(L, rt, -1)) {
    promise = promise_of_value(L, rt, lua_gettop(L));
    lua_replace(L, -2);
    return promise;
  }
  if (n == 1 && (promise = test_promise(L, rt, -1)) != NULL) return promise;
  promise = promise_new(L, rt);
  Index index = lua_gettop(L) - n;
  lua_insert(L, index);
  promise_resolve(L, rt, index, n);
  return promise;
}
