#include "promise.h"

#include "../base/errors.h"
#include "../failure/failure.h"
#include "job.h"
#include "rejections.h"

/* As Lua's own limit on a chain of `__index` tables, which may be a cycle. */
#define MAX_INDEX_CHAIN 2000

void promise_introduce(lua_State *L, Runtime *rt, Index parent, bool has_context) {
  Index promise = lua_gettop(L);
  reserve_stack(L, 0);
  if (has_context) context_capture(L, rt, node_at(L, promise), promise);
  if (rt->features & FEATURE_OBSERVED) observe_init(L, rt, promise, parent);
}

/* [-1, +0, -] The fast lane must be open. */
HOT void settle_one_reaction(lua_State *L, Runtime *rt, Index index, Node *promise,
                             Outcome outcome) {
  lua_getiuservalue(L, index, SLOT_RESULT);
  Node *node = node_at(L, -1);
  node->input = (uint8_t)outcome;
  if (node->role == ROLE_RESUME) {
    job_enqueue_directly(L, rt);
  } else if (UNLIKELY(node->role == ROLE_NONE)) {
    lua_pop(L, 1);
  } else {
    lua_pushvalue(L, -2);
    lua_setiuservalue(L, -2, SLOT_LINK);
    job_enqueue_directly(L, rt);
  }
  if (node->role != ROLE_NONE) promise->flags |= IS_HANDLED;
  commit_result(L, index, promise, outcome);
}

/* [-0, +0, m] Reserves a slot for every reaction, so that running out of memory loses none. */
static void reserve_reactions(lua_State *L, Runtime *rt, Index promise, Outcome outcome) {
  uint64_t batch = ++rt->serial;
  Index reaction = push_user_value(L, promise, SLOT_RESULT);
  for (Node *node; (node = node_at(L, reaction)) != NULL; replace_with_user_value(L, SLOT_LINK)) {
    node->input = (uint8_t)outcome;
    if (node->role != ROLE_NONE) job_reserve_routed(L, rt, reaction, batch);
  }
  lua_pop(L, 1);
}

/* [-0, +1, -] Reverses the reaction list, and pushes what is then its first node: the oldest. */
static void reverse_reactions(lua_State *L, Index promise) {
  lua_pushnil(L);
  Index reversed = lua_gettop(L);
  Index rest = push_user_value(L, promise, SLOT_RESULT);
  while (!lua_isnil(L, rest)) {
    lua_getiuservalue(L, rest, SLOT_LINK);
    set_user_value(L, rest, SLOT_LINK, reversed);
    lua_copy(L, rest, reversed);
    lua_replace(L, rest);
  }
  lua_pop(L, 1);
}

/* [-1, +0, m] */
static void settle_many_reactions(lua_State *L, Runtime *rt, Index index, Node *promise,
                                  Outcome outcome) {
  Index result = lua_gettop(L);
  Index reaction = result + 1;
  reserve_stack(L, 0);
  reserve_reactions(L, rt, index, outcome);
  reverse_reactions(L, index);
  lua_pushvalue(L, result);
  commit_result(L, index, promise, outcome);
  for (const Node *node; (node = node_at(L, reaction)) != NULL; lua_replace(L, reaction)) {
    lua_getiuservalue(L, reaction, SLOT_LINK);
    if (node->role == ROLE_NONE) continue;
    promise->flags |= IS_HANDLED;
    if (node->role == ROLE_RESUME)
      clear_user_value(L, reaction, SLOT_LINK);
    else
      set_user_value(L, reaction, SLOT_LINK, result);
    job_enqueue(L, rt, reaction);
  }
  lua_settop(L, result - 1);
}

static void after_settling(lua_State *L, Runtime *rt, Index index, const Node *promise) {
  reserve_stack(L, 0);
  if (promise->flags & IS_ENROLLED) rt->upcalls->member_settled(L, rt, index);
  if (promise->outcome == OUTCOME_REJECTED && !(promise->flags & IS_HANDLED)) {
    rejections_track(L, rt, index);
  }
  if (rt->features & FEATURE_OBSERVED) observe_settled(L, rt, index);
}

/* [-1, +0, m] Cancellation can settle a promise ahead of its resolver, which then has no say. */
HOT void settle(lua_State *L, Runtime *rt, Index index, Node *promise, Outcome outcome) {
  if (UNLIKELY(promise->outcome != OUTCOME_PENDING)) {
    lua_pop(L, 1);
    return;
  }
  if (!(promise->flags & HAS_REACTION))
    commit_result(L, index, promise, outcome);
  else if (!(promise->flags & HAS_MORE_REACTIONS) && can_enqueue_directly(rt))
    settle_one_reaction(L, rt, index, promise, outcome);
  else
    settle_many_reactions(L, rt, index, promise, outcome);
  if (UNLIKELY(outcome == OUTCOME_REJECTED || (promise->flags & IS_ENROLLED) || rt->features)) {
    after_settling(L, rt, index, promise);
  }
}

void promise_settle(lua_State *L, Runtime *rt, Index promise, Outcome outcome) {
  settle(L, rt, promise, node_at(L, promise), outcome);
}

void promise_reject(lua_State *L, Runtime *rt, Index promise) {
  failure_here(L, rt);
  promise_settle(L, rt, promise, OUTCOME_REJECTED);
}

void pack_values(lua_State *L, int n) {
  reserve_stack(L, 0);
  lua_createtable(L, n, 1);
  Index values = lua_gettop(L) - n;
  lua_insert(L, values);
  for (int i = n; i >= 1; i--) lua_rawseti(L, values, i);
  lua_pushinteger(L, n);
  lua_rawseti(L, values, 0);
}

int unpack_values(lua_State *L) {
  Index values = lua_gettop(L);
  lua_rawgeti(L, values, 0);
  int n = (int)lua_tointeger(L, -1);
  lua_pop(L, 1);
  reserve_stack(L, n);
  for (int i = 1; i <= n; i++) lua_rawgeti(L, values, i);
  lua_remove(L, values);
  return n;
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
  if (rt->context == NULL && !(promise->flags & HAS_CONTEXT)) {
    promise->role = ROLE_ADOPT;
  } else {
    job_new(L, rt, ROLE_ADOPT_FOR, sizeof(Node), SLOT_CONTEXT);
    job = inner + 1;
    set_user_value(L, job, SLOT_TARGET, index);
  }
  set_user_value(L, job, SLOT_LINK, inner);
  job_enqueue(L, rt, job);
  lua_settop(L, inner - 1);
}

/* [-2, +0, m] Has the promise follow a thenable, which is on top below its method. */
static void follow_thenable(lua_State *L, Runtime *rt, Index promise) {
  Index method = lua_gettop(L);
  Index job = method + 1;
  ((Deferred *)job_new(L, rt, ROLE_THENABLE, sizeof(Deferred), SLOT_HANDLER))->rt = rt;
  set_user_value(L, job, SLOT_TARGET, promise);
  set_user_value(L, job, SLOT_LINK, method - 1);
  set_user_value(L, job, SLOT_HANDLER, method);
  job_enqueue(L, rt, job);
  if (node_at(L, promise)->flags & IS_ENROLLED)
    rt->upcalls->member_follows_thenable(L, rt, promise, job);
  lua_settop(L, method - 2);
}

/* [-1, +0, m] */
static void resolve_with_object(lua_State *L, Runtime *rt, Index index, Node *promise) {
  if (test_promise(L, rt, -1))
    adopt(L, rt, index, promise);
  else if (push_then_method(L, rt, lua_gettop(L)))
    follow_thenable(L, rt, index);
  else
    promise_settle(L, rt, index, OUTCOME_ONE_VALUE);
}

void promise_resolve_node(lua_State *L, Runtime *rt, Index index, Node *promise, int n) {
  Outcome outcome = OUTCOME_ONE_VALUE;
  if (n == 0) {
    lua_pushnil(L);
    outcome = OUTCOME_NO_VALUE;
  } else if (UNLIKELY(n > 1)) {
    pack_values(L, n);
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
  promise = promise_new_plain(L, rt);
  Index index = lua_gettop(L) - n;
  lua_insert(L, index);
  promise_resolve(L, rt, index, n);
  return promise;
}
