#include "realm.h"

#include "../async/cancel.h"
#include "../async/generator.h"
#include "../async/scope.h"
#include "../async/start.h"
#include "../base/errors.h"
#include "../context/ownership.h"
#include "../failure/events.h"
#include "../failure/failure.h"
#include "../promise/job.h"
#include "../timer/task.h"
#include "../timer/task_start.h"
#include "leftovers.h"
#include "state.h"

Realm *realm_new(lua_State *L, Runtime *rt, Index name, Index queue, Index env) {
  Realm *realm = push_object(L, rt, TYPE_REALM, sizeof *realm, REALM_OVERRUN);
  Index index = lua_gettop(L);
  realm_set_queue(L, rt, index, queue);
  set_user_value(L, index, REALM_NAME, name);
  set_user_value(L, index, REALM_ENV, env);
  scope_new_endless(L, rt);
  lua_setiuservalue(L, index, REALM_SCOPE);
  push_weak_table(L, "k");
  lua_setiuservalue(L, index, REALM_GENERATORS);
  push_weak_table(L, "k");
  lua_setiuservalue(L, index, REALM_CLOSERS);
  push_weak_table(L, "kv");
  lua_setiuservalue(L, index, REALM_STRAYS);
  realm_register(L, rt, realm);
  return realm;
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

/* Its argument is a closed realm's scope. The work of other realms inside it is left alone. */
static int drop_unfinished(lua_State *L) {
  reserve_stack(L, 0);
  scope_push_members(L, 1);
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

/* [-0, +0, e] They run in the default context, where nothing that they start is cancelled. */
static void run_closers(lua_State *L, Runtime *rt, Index realm) {
  Index closers = push_user_value(L, realm, REALM_CLOSERS);
  Index resource = closers + 1;
  context_reset(L, rt);
  for (lua_pushnil(L); lua_next(L, closers); lua_settop(L, resource)) {
    lua_pushvalue(L, resource);
    if (!call_callback(L, rt, 1, 0, "a realm's closer")) report_suppressed(L, rt);
    lua_pushvalue(L, resource);
    lua_pushnil(L);
    lua_rawset(L, closers);
  }
  lua_pop(L, 1);
}

/* Its argument is the realm. The timers go first, since that needs no memory and may free some. */
static int stop_work(lua_State *L) {
  enum { REALM = 1, SCOPE, NAME, FAILURE };
  Runtime *rt = runtime_find(L);
  reserve_stack(L, 0);
  drop_timers(L, rt, REALM);
  realm_remember_closed(L, rt, ((Realm *)lua_touserdata(L, REALM))->id);
  lua_getiuservalue(L, REALM, REALM_SCOPE);
  lua_getiuservalue(L, REALM, REALM_NAME);
  push_error(L, rt, "AbortError", "realm '%s' was closed", lua_tostring(L, NAME));
  failure_record(L, rt, L, 2);
  cancel_scope(L, rt, SCOPE, FAILURE);
  unwind_generators(L, rt, REALM);
  start_deadline(L, rt, SCOPE);
  return 0;
}

/* Its argument is the realm. It runs second, so a read is cancelled before its stream closes. */
static int release_resources(lua_State *L) {
  reserve_stack(L, 0);
  run_closers(L, runtime_find(L), 1);
  return 0;
}

/* [-0, +(0|1), -] Gives a status as `lua_pcall` does, and brings the current context back. */
static int try_stage(lua_State *L, Runtime *rt, lua_CFunction stage, Index realm) {
  Index context = lua_gettop(L) + 1;
  context_push(L, rt);
  lua_pushcfunction(L, stage);
  lua_pushvalue(L, realm);
  int status = lua_pcall(L, 1, 0, 0);
  lua_rotate(L, context, -1);
  context_enter(L, rt);
  return status;
}

void realm_mark_closed(Runtime *rt, Realm *realm) {
  if (realm->is_closed) return;
  realm->is_closed = realm->needs_unwinding = edit_realm_state(rt)->has_realms_to_unwind = true;
}

void realm_close(lua_State *L, Runtime *rt, Index index) {
  static const lua_CFunction stages[] = {stop_work, release_resources, leftovers_release};
  Realm *realm = lua_touserdata(L, index);
  bool had_others = realm_state(rt)->has_realms_to_unwind;
  realm_mark_closed(rt, realm);
  if (!realm->needs_unwinding) return;
  realm->needs_unwinding = false;
  edit_realm_state(rt)->has_realms_to_unwind = had_others;
  for (size_t i = 0; i < sizeof stages / sizeof *stages; i++) {
    int status = try_stage(L, rt, stages[i], index);
    if (status == LUA_OK) continue;
    realm->needs_unwinding = edit_realm_state(rt)->has_realms_to_unwind = true;
    if (status != LUA_ERRMEM) lua_error(L);
    lua_pop(L, 1);
  }
}

/* They are listed first, since closing one may run code that makes another. */
void realms_finish_closing(lua_State *L, Runtime *rt) {
  lua_Integer count = 0;
  lua_newtable(L);
  Index list = lua_gettop(L);
  push_root(L, rt, ROOT_REALMS);
  for (lua_pushnil(L); lua_next(L, list + 1); lua_settop(L, list + 2)) {
    if (((Realm *)lua_touserdata(L, -1))->needs_unwinding) lua_rawseti(L, list, ++count);
  }
  edit_realm_state(rt)->has_realms_to_unwind = false;
  for (lua_Integer i = 1; i <= count; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, list, i);
    realm_close(L, rt, lua_gettop(L));
  }
  lua_settop(L, list - 1);
}
