#include "realm.h"

#include "../async/cancel.h"
#include "../async/generator.h"
#include "../async/scope.h"
#include "../base/errors.h"
#include "../failure/failure.h"
#include "../promise/job.h"
#include "../timer/task.h"
#include "../timer/task_start.h"

#define UNWIND_LIMIT_MS 1000

Realm *realm_new(lua_State *L, Runtime *rt, Index name, Index queue, Index env) {
  Realm *realm = push_object(L, rt, TYPE_REALM, sizeof *realm, REALM_OVERRUN);
  Index index = lua_gettop(L);
  realm->id = rt->realm_ids++;
  realm->queue = lua_touserdata(L, queue);
  rt->has_other_queues |= realm->queue != rt->default_queue;
  set_user_value(L, index, REALM_QUEUE, queue);
  set_user_value(L, index, REALM_NAME, name);
  set_user_value(L, index, REALM_ENV, env);
  scope_new_endless(L, rt);
  lua_setiuservalue(L, index, REALM_SCOPE);
  push_weak_table(L, "k");
  lua_setiuservalue(L, index, REALM_GENERATORS);
  push_root(L, rt, ROOT_REALMS);
  lua_pushvalue(L, index);
  lua_rawseti(L, -2, realm->id);
  lua_pop(L, 1);
  return realm;
}

void realm_set_queue(lua_State *L, Runtime *rt, Index realm, Index queue) {
  ((Realm *)lua_touserdata(L, realm))->queue = lua_touserdata(L, queue);
  set_user_value(L, realm, REALM_QUEUE, queue);
  rt->has_other_queues |= lua_touserdata(L, queue) != rt->default_queue;
  set_feature(rt, FEATURE_REROUTED, rt->main_realm->queue != rt->default_queue);
}

static void remember_closed(lua_State *L, Runtime *rt, lua_Integer id) {
  push_root(L, rt, ROOT_CLOSED_REALMS);
  lua_rawgeti(L, -1, id / 64 + 1);
  lua_Unsigned bits = (lua_Unsigned)lua_tointeger(L, -1) | (lua_Unsigned)1 << (id & 63);
  lua_pushinteger(L, (lua_Integer)bits);
  lua_rawseti(L, -3, id / 64 + 1);
  lua_pop(L, 2);
}

static void drop_timers(lua_State *L, Runtime *rt, Index realm) {
  Index timers = push_user_value(L, realm, REALM_TIMERS);
  clear_user_value(L, realm, REALM_TIMERS);
  lua_pushnil(L);
  while (lua_istable(L, timers) && lua_next(L, timers)) {
    lua_pop(L, 1);
    task_cancel(L, rt, timers + 1);
  }
  lua_settop(L, timers - 1);
}

/* Its argument is a closed realm's scope. What other realms have running inside that is left alone.
 */
static int drop_unfinished(lua_State *L) {
  int count = 0;
  reserve_stack(L, 0);
  lua_newtable(L);
  scope_append_members(L, 1, 2, &count);
  members_sort(L, count);
  cancel_drop_members(L, runtime_find(L));
  return 0;
}

/* [-0, +0, m] */
static void start_deadline(lua_State *L, Runtime *rt, Index scope) {
  if (((Scope *)lua_touserdata(L, scope))->members.count == 0) return;
  if (lua_getiuservalue(L, scope, SCOPE_TIMER) == LUA_TNIL) {
    task_start_own_timer(L, rt, UNWIND_LIMIT_MS, drop_unfinished, scope);
    lua_setiuservalue(L, scope, SCOPE_TIMER);
  }
  lua_pop(L, 1);
}

static int request_unwinding(lua_State *L) {
  return generator_request(L, upvalue_runtime(L), REQUEST_UNWIND);
}

/* A job of the closed realm's. Upvalue 2 is the generator. */
static int unwind_generator(lua_State *L) {
  enum { SCOPE = 1 };
  Runtime *rt = upvalue_runtime(L);
  context_push_part(L, rt, CONTEXT_REALM);
  replace_with_user_value(L, REALM_SCOPE);
  push_closure(L, rt, request_unwinding, 0);
  lua_pushvalue(L, lua_upvalueindex(2));
  lua_getiuservalue(L, SCOPE, SCOPE_FAILURE);
  replace_with_user_value(L, FAILURE_REASON);
  lua_call(L, 2, 0);
  start_deadline(L, rt, SCOPE);
  return 0;
}

/* [-0, +0, m] Queues a job for each generator whose body has not ended, oldest first. */
static void unwind_generators(lua_State *L, Runtime *rt, Index realm) {
  int count = 0;
  Index set = push_user_value(L, realm, REALM_GENERATORS);
  Index list = set + 1;
  lua_newtable(L);
  for (lua_pushnil(L); lua_next(L, set); lua_pop(L, 1)) {
    if (call_thread(L, list + 1) == NULL) continue;
    lua_pushvalue(L, list + 1);
    lua_rawseti(L, list, ++count);
  }
  members_sort(L, count);
  for (int i = 1; i <= count; i++) {
    lua_rawgeti(L, list, i);
    node_push_context(L, rt, list + 1);
    lua_insert(L, -2);
    push_closure(L, rt, unwind_generator, 1);
    job_enqueue_own(L, rt);
  }
  lua_pop(L, 2);
}

/* [-0, +0, e] */
static void unwind_realm(lua_State *L, Runtime *rt, Index realm, Index failure) {
  Realm *state = lua_touserdata(L, realm);
  Index scope = push_user_value(L, realm, REALM_SCOPE);
  remember_closed(L, rt, state->id);
  state->is_closed = true;
  drop_timers(L, rt, realm);
  cancel_scope(L, rt, scope, failure);
  unwind_generators(L, rt, realm);
  start_deadline(L, rt, scope);
  lua_pop(L, 1);
}

void realm_close(lua_State *L, Runtime *rt, Index realm) {
  const Realm *state = lua_touserdata(L, realm);
  if (state->is_closed) return;
  reserve_stack(L, 0);
  Index name = push_user_value(L, realm, REALM_NAME);
  push_error(L, rt, "AbortError", "realm '%s' was closed", lua_tostring(L, name));
  failure_record(L, rt, L, 1);
  /* A finalizer may have closed it in the meantime. */
  if (!state->is_closed) unwind_realm(L, rt, realm, name + 1);
  lua_settop(L, name - 1);
}
