/* The `resolve` and `reject` functions, and the callbacks that are handed them. */
#include "../failure/failure.h"
#include "promise.h"

#define DEFERRED lua_upvalueindex(1)

/*
 * A pair of resolving functions shares one Deferred, as its only upvalue: the promise, or a
 * thenable's job. The first call of either spends both.
 */
HOT Deferred *claim(lua_State *L) {
  Deferred *deferred = lua_touserdata(L, DEFERRED);
  if (deferred->node.flags & IS_RESOLVED) return NULL;
  deferred->node.flags |= IS_RESOLVED;
  return deferred;
}

/* [-0, +(0|1), -] A thenable's promise goes below the arguments. */
static Index find_target(lua_State *L, const Deferred *deferred) {
  if (deferred->node.role != ROLE_THENABLE) return DEFERRED;
  lua_getiuservalue(L, DEFERRED, SLOT_TARGET);
  lua_insert(L, 1);
  return 1;
}

static int resolve_function(lua_State *L) {
  Deferred *deferred = claim(L);
  if (deferred == NULL) return 0;
  int count = lua_gettop(L);
  if (UNLIKELY(deferred->node.role == ROLE_THENABLE)) {
    promise_resolve(L, deferred->rt, find_target(L, deferred), count);
  } else {
    promise_resolve_node(L, deferred->rt, DEFERRED, &deferred->node, count);
  }
  return 0;
}

static int reject_function(lua_State *L) {
  const Deferred *deferred = claim(L);
  lua_settop(L, 1);
  if (deferred != NULL) promise_reject(L, deferred->rt, find_target(L, deferred));
  return 0;
}

/* [-0, +1, m] */
HOT void push_resolver(lua_State *L, Index deferred, lua_CFunction resolver) {
  lua_pushvalue(L, deferred);
  lua_pushcclosure(L, resolver, 1);
}

/* [-0, +1, m] */
HOT Index push_deferred(lua_State *L, Runtime *rt) {
  ((Deferred *)promise_new(L, rt, sizeof(Deferred), SLOT_LINK, 0))->rt = rt;
  return lua_gettop(L);
}

void promise_push_resolvers(lua_State *L, Index deferred) {
  push_resolver(L, deferred, resolve_function);
  push_resolver(L, deferred, reject_function);
}

void promise_with_resolvers(lua_State *L, Runtime *rt) {
  promise_push_resolvers(L, push_deferred(L, rt));
}

void reject_unless_resolved(lua_State *L, Runtime *rt, Index deferred, Index promise) {
  Node *node = node_at(L, deferred);
  if (node->flags & IS_RESOLVED) {
    lua_pop(L, 1);
    return;
  }
  node->flags |= IS_RESOLVED;
  promise_settle(L, rt, promise, OUTCOME_REJECTED);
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
  Index promise = push_deferred(L, rt);
  lua_pushvalue(L, executor);
  push_resolver(L, promise, resolve_function);
  if (arguments == 2) push_resolver(L, promise, reject_function);
  const char *outer = rt->await_blocker;
  rt->await_blocker = "a promise executor";
  int status = lua_pcall(L, arguments, 0, promise - 1);
  rt->await_blocker = outer;
  if (UNLIKELY(status != LUA_OK)) {
    failure_from_error(L, rt);
    reject_unless_resolved(L, rt, promise, promise);
  }
}

void promise_try(lua_State *L, Runtime *rt, int n) {
  Index promise = lua_gettop(L) - n;
  Index catcher = promise + 1;
  promise_new_plain(L, rt);
  push_root(L, rt, ROOT_CATCHER);
  lua_rotate(L, promise, 2);
  const char *outer = rt->await_blocker;
  rt->await_blocker = "Promise.try";
  int status = lua_pcall(L, n, LUA_MULTRET, catcher);
  rt->await_blocker = outer;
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
  Index promise = push_user_value(L, job, SLOT_TARGET);
  lua_getiuservalue(L, job, SLOT_HANDLER);
  lua_getiuservalue(L, job, SLOT_LINK);
  promise_push_resolvers(L, job);
  if (!call_callback(L, rt, 3, 0, "a thenable's andThen"))
    reject_unless_resolved(L, rt, job, promise);
  lua_settop(L, promise - 1);
}
