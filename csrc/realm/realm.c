#include "realm.h"

#include "../async/cancel.h"
#include "../async/member.h"
#include "../async/scope.h"
#include "../base/errors.h"
#include "../failure/failure.h"
#include "../timer/task.h"

#define UNWIND_LIMIT_MS 1000

Realm *realm_new(lua_State *L, Runtime *rt, Index name, Index queue, Index env) {
  Realm *realm = push_object(L, rt, TYPE_REALM, sizeof *realm, REALM_OVERRUN);
  Index index = lua_gettop(L);
  realm->id = rt->realm_ids++;
  realm->queue = lua_touserdata(L, queue);
  set_user_value(L, index, REALM_QUEUE, queue);
  set_user_value(L, index, REALM_NAME, name);
  set_user_value(L, index, REALM_ENV, env);
  scope_new_endless(L, rt);
  lua_setiuservalue(L, index, REALM_SCOPE);
  push_root(L, rt, ROOT_REALMS);
  lua_pushvalue(L, index);
  lua_rawseti(L, -2, realm->id);
  lua_pop(L, 1);
  return realm;
}

void realm_set_queue(lua_State *L, Runtime *rt, Index realm, Index queue) {
  ((Realm *)lua_touserdata(L, realm))->queue = lua_touserdata(L, queue);
  set_user_value(L, realm, REALM_QUEUE, queue);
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

/* [-0, +0, e] */
static void unwind_realm(lua_State *L, Runtime *rt, Index realm, Index failure) {
  Realm *state = lua_touserdata(L, realm);
  Index scope = push_user_value(L, realm, REALM_SCOPE);
  remember_closed(L, rt, state->id);
  state->is_closed = true;
  drop_timers(L, rt, realm);
  cancel_scope(L, rt, scope, failure);
  if (((Scope *)lua_touserdata(L, scope))->members.count > 0) {
    task_start_own_timer(L, rt, UNWIND_LIMIT_MS, drop_unfinished, scope);
    lua_setiuservalue(L, scope, SCOPE_TIMER);
  }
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
