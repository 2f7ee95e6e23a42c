#include "usage.h"

#include "../async/activation.h"
#include "../async/pool.h"
#include "../base/debug_hook.h"
#include "../timer/task.h"
#include "memory_limit.h"

void usage_follow_context(Runtime *rt) {
  RealmState *state = edit_realm_state(rt);
  double now = clock_outside_hooks(rt);
  if (state->timed_realm != NULL && now > state->timed_since)
    state->timed_realm->ran_ms += now - state->timed_since;
  state->timed_realm = current_context(rt)->realm;
  state->timed_since = now;
}

void usage_note_sleep(Runtime *rt, double ms) {
  edit_realm_state(rt)->timed_since += ms;
}

/* [-0, +0, m] A realm's scope lists each call that has suspended, and each generator's request. */
static lua_Integer count_calls_in(lua_State *L, Index realm) {
  lua_Integer count = 0;
  Index scope = push_user_value(L, realm, REALM_SCOPE);
  Index members = push_user_value(L, scope, SCOPE_MEMBERS);
  int places = ((const Scope *)lua_touserdata(L, scope))->members.used;
  for (int place = 1; place <= places; place++, lua_settop(L, members)) {
    if (lua_rawgeti(L, members, place) != LUA_TUSERDATA) continue;
    count += member_push_call(L, members + 1) && is_awaiting(call_thread(L, members + 2));
  }
  lua_settop(L, scope - 1);
  return count;
}

/* [-0, +0, m] Nothing lists the main realm's calls, so they are those that no other has. */
static lua_Integer count_main_calls(lua_State *L, Runtime *rt) {
  lua_Integer count = 0;
  Index table = lua_gettop(L) + 1;
  pool_push_threads(L, rt);
  for (lua_Integer i = 1; lua_rawgeti(L, table, i) != LUA_TNIL; i++, lua_pop(L, 1))
    count += is_awaiting(lua_tothread(L, -1));
  lua_settop(L, table - 1);
  push_root(L, rt, ROOT_REALMS);
  for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) count -= count_calls_in(L, table + 2);
  lua_pop(L, 1);
  return count > 0 ? count : 0;
}

static bool is_programs_timer(const Task *task) {
  return task != NULL && task->kind <= TASK_FRAME;
}

/* [-0, +0, -] */
static lua_Integer count_timers_in(lua_State *L, Index realm) {
  lua_Integer count = 0;
  Index set = push_user_value(L, realm, REALM_TIMERS);
  for (lua_pushnil(L); lua_istable(L, set) && lua_next(L, set); lua_pop(L, 1))
    count += is_programs_timer(lua_touserdata(L, -2));
  lua_settop(L, set - 1);
  return count;
}

/* [-0, +0, -] */
static lua_Integer count_main_timers(lua_State *L, Runtime *rt) {
  lua_Integer count = 0;
  tasks_push_table(L, rt);
  for (int place = 1; place <= timer_state(rt)->tasks.used; place++, lua_pop(L, 1)) {
    lua_rawgeti(L, -1, place);
    const Task *task = lua_touserdata(L, -1);
    count += is_programs_timer(task) && !task->has_realm;
  }
  lua_pop(L, 1);
  return count;
}

Usage usage_of_realm(lua_State *L, Runtime *rt, Index index) {
  const Realm *realm = lua_touserdata(L, index);
  bool is_main = realm == context_state(rt)->main_realm;
  reserve_stack(L, 0);
  usage_follow_context(rt);
  Usage usage = {.time_ms = realm->ran_ms, .bytes = -1};
  if (realm_has_own_memory_limit(realm)) usage.bytes = (lua_Integer)memory_bytes(rt, realm->memory);
  usage.calls = is_main ? count_main_calls(L, rt) : count_calls_in(L, index);
  usage.timers = is_main ? count_main_timers(L, rt) : count_timers_in(L, index);
  return usage;
}
