#include "realm.h"

#include "../async/cancel.h"
#include "../base/errors.h"
#include "../failure/failure.h"
#include "../timer/task.h"

#define UNWIND_LIMIT_MS 1000

Realm *realm_new(lua_State *L, Runtime *rt, Index name, Index queue, Index env) {
  Realm *realm = push_object(L, rt, TYPE_REALM, sizeof *realm, REALM_DEADLINE);
  Index index = lua_gettop(L);
  realm->id = rt->realm_ids++;
  realm->queue = lua_touserdata(L, queue);
  set_user_value(L, index, REALM_QUEUE, queue);
  set_user_value(L, index, REALM_NAME, name);
  set_user_value(L, index, REALM_ENV, env);
  if (rt->main_realm != NULL) rt->features |= FEATURE_REALMS;
  lua_newtable(L);
  lua_setiuservalue(L, index, REALM_MEMBERS);
  push_root(L, rt, ROOT_REALMS);
  lua_pushvalue(L, index);
  lua_rawseti(L, -2, realm->id);
  lua_pop(L, 1);
  return realm;
}

void realm_set_queue(lua_State *L, Runtime *rt, Index realm, Index queue) {
  ((Realm *)lua_touserdata(L, realm))->queue = lua_touserdata(L, queue);
  set_user_value(L, realm, REALM_QUEUE, queue);
  rt->features |= FEATURE_REALMS;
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

typedef void (*MemberAction)(lua_State *L, Runtime *rt, Index member);

static void for_each_member(lua_State *L, Runtime *rt, Index realm, MemberAction action) {
  const Realm *state = lua_touserdata(L, realm);
  Index table = push_user_value(L, realm, REALM_MEMBERS);
  slot_map_push_members(L, &state->members, table);
  for (lua_Integer i = 1; lua_rawgeti(L, table + 1, i) != LUA_TNIL; i++) {
    action(L, rt, table + 2);
    lua_settop(L, table + 1);
  }
  lua_settop(L, table - 1);
}

static int drop_unfinished(lua_State *L) {
  reserve_stack(L, 0);
  lua_pushvalue(L, lua_upvalueindex(2));
  for_each_member(L, upvalue_runtime(L), lua_gettop(L), member_drop);
  return 0;
}

void realm_close(lua_State *L, Runtime *rt, Index realm) {
  Realm *state = lua_touserdata(L, realm);
  if (state->is_closed) return;
  reserve_stack(L, 0);
  Index name = push_user_value(L, realm, REALM_NAME);
  push_error(L, rt, "AbortError", "realm '%s' was closed", lua_tostring(L, name));
  failure_record(L, rt, L, 1);
  if (state->is_closed) goto done; /* by a finalizer */
  remember_closed(L, rt, state->id);
  lua_setiuservalue(L, realm, REALM_FAILURE);
  state->is_closed = true;
  drop_timers(L, rt, realm);
  for_each_member(L, rt, realm, member_interrupt);
  if (state->members.count > 0) {
    lua_pushvalue(L, realm);
    push_closure(L, rt, drop_unfinished, 1);
    task_start_own_timer(L, rt, UNWIND_LIMIT_MS);
    lua_setiuservalue(L, realm, REALM_DEADLINE);
  }
done:
  lua_settop(L, name - 1);
}

void realm_unwound(lua_State *L, Runtime *rt, Index realm) {
  if (lua_getiuservalue(L, realm, REALM_DEADLINE) == LUA_TUSERDATA) {
    task_cancel(L, rt, lua_gettop(L));
    clear_user_value(L, realm, REALM_DEADLINE);
  }
  lua_pop(L, 1);
}
