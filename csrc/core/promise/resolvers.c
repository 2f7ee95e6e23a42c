#include "resolvers.h"

#include "../failure/failure.h"

/* A pair of resolving functions shares an owner: the promise, or a thenable's job. */
#define OWNER lua_upvalueindex(2)

/* The first call of either function spends both. */
HOT Node *spend(lua_State *L, int owner) {
  Node *node = node_at(L, owner);
  if (node->is_resolved) return NULL;
  node->is_resolved = true;
  return node;
}

/* [-0, +(0|1), -] A thenable's promise goes below the arguments. */
static Index find_promise_of(lua_State *L, const Node *owner) {
  if (owner->kind != KIND_THENABLE) return OWNER;
  slot_get(L, OWNER, THENABLE_PROMISE);
  lua_insert(L, 1);
  return 1;
}

static int resolve_function(lua_State *L) {
  Node *owner = spend(L, OWNER);
  if (owner == NULL) return 0;
  int count = lua_gettop(L);
  if (UNLIKELY(owner->kind == KIND_THENABLE))
    promise_resolve(L, upvalue_runtime(L), find_promise_of(L, owner), count);
  else
    promise_resolve_node(L, upvalue_runtime(L), OWNER, owner, count);
  return 0;
}

static int reject_function(lua_State *L) {
  const Node *owner = spend(L, OWNER);
  lua_settop(L, 1);
  if (owner != NULL) promise_reject(L, upvalue_runtime(L), find_promise_of(L, owner));
  return 0;
}

/* [-0, +1, m] */
HOT void push_resolver(lua_State *L, Runtime *rt, Index owner, lua_CFunction resolver) {
  lua_pushlightuserdata(L, rt);
  lua_pushvalue(L, owner);
  lua_pushcclosure(L, resolver, 2);
}

void promise_push_resolvers(lua_State *L, Runtime *rt, Index owner) {
  push_resolver(L, rt, owner, resolve_function);
  push_resolver(L, rt, owner, reject_function);
}

void reject_unless_resolved(lua_State *L, Runtime *rt, Index owner, Index promise) {
  if (spend(L, owner) != NULL)
    promise_settle(L, rt, promise, OUTCOME_REJECTED);
  else
    lua_pop(L, 1);
}

/* [-0, +0, -] Whether a function could see a second argument. */
static bool takes_reject(lua_State *L, Index function) {
  lua_Debug info;
  lua_pushvalue(L, function);
  lua_getinfo(L, ">u", &info);
  return info.isvararg || info.nparams > 1;
}

void promise_execute(lua_State *L, Runtime *rt, Index executor) {
  int arguments = lua_isfunction(L, executor) && !takes_reject(L, executor) ? 1 : 2;
  push_root(L, rt, ROOT_CATCHER);
  promise_new(L, rt);
  Index promise = lua_gettop(L);
  lua_pushvalue(L, executor);
  push_resolver(L, rt, promise, resolve_function);
  if (arguments == 2) push_resolver(L, rt, promise, reject_function);
  int status = call_without_await(L, rt, arguments, 0, promise - 1, "a promise executor");
  if (UNLIKELY(status != LUA_OK)) {
    failure_from_error(L, rt);
    reject_unless_resolved(L, rt, promise, promise);
  }
}

void promise_try(lua_State *L, Runtime *rt, int n) {
  Index promise = lua_gettop(L) - n;
  Index catcher = promise + 1;
  promise_new(L, rt);
  push_root(L, rt, ROOT_CATCHER);
  lua_rotate(L, promise, 2);
  int status = call_without_await(L, rt, n, LUA_MULTRET, catcher, "Promise.try");
  reserve_stack(L, 0);
  if (status == LUA_OK) {
    promise_resolve(L, rt, promise, lua_gettop(L) - catcher);
  } else {
    failure_from_error(L, rt);
    promise_settle(L, rt, promise, OUTCOME_REJECTED);
  }
  lua_settop(L, promise);
}

void thenable_run(lua_State *L, Runtime *rt, Index job) {
  Index promise = slot_push(L, job, THENABLE_PROMISE);
  slot_get(L, job, THENABLE_METHOD);
  slot_get(L, job, JOB_INPUT);
  promise_push_resolvers(L, rt, job);
  if (!call_callback(L, rt, 3, 0, "a thenable's andThen"))
    reject_unless_resolved(L, rt, job, promise);
  lua_settop(L, promise - 1);
}
