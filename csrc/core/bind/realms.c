#include <math.h>
#include <string.h>

#include "../base/errors.h"
#include "../context/context.h"
#include "../context/ownership.h"
#include "../failure/events.h"
#include "../promise/queue.h"
#include "../realm/memory_alarm.h"
#include "../realm/realm.h"
#include "../realm/usage.h"
#include "../run/realm_call.h"
#include "../run/visit.h"
#include "bind.h"

static int lib_new_realm(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_string(L, ARGUMENT("newRealm", 1), NULL);
  check_type(L, rt, OPTION("Realm.new", 2, "queue"), TYPE_QUEUE);
  luaL_checktype(L, 3, LUA_TTABLE);
  double limit_ms = luaL_optnumber(L, 4, HUGE_VAL);
  Realm *realm = realm_new(L, rt, 1, 2, 3);
  realm_note_maker(L, rt, realm);
  if (realm->maker->limit_ms > 0) limit_ms = fmin(limit_ms, realm->maker->limit_ms);
  if (limit_ms < HUGE_VAL) realm->limit_ms = limit_ms;
  return 1;
}

static int lib_start_with_memory_limit(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_type(L, rt, ARGUMENT("startWithMemoryLimit", 1), TYPE_REALM);
  double limit_bytes = luaL_checknumber(L, 2);
  luaL_argcheck(L, limit_bytes >= 0, 2, "non-negative number expected");
  lua_settop(L, 3);
  memory_start_realm(L, rt, 1, limit_bytes);
  return 0;
}

static int lib_current_realm(lua_State *L) {
  context_push_part(L, upvalue_runtime(L), CONTEXT_REALM);
  return 1;
}

static void check_open_realm(lua_State *L, const char *method) {
  Runtime *rt = upvalue_runtime(L);
  const Realm *realm = check_self(L, rt, TYPE_REALM, method);
  if (!realm->is_closed) return;
  const char *name = lua_tostring(L, push_user_value(L, 1, REALM_NAME));
  push_error(L, rt, "ClosedError", "cannot %s in realm '%s': it is closed", method, name);
  lua_error(L);
}

/* [-0, +1, m] */
static bool load_source(lua_State *L, const char *method) {
  check_open_realm(L, method);
  size_t size = 0;
  const char *text = check_string(L, METHOD_ARGUMENT(method, 2), &size);
  const char *name =
      lua_isnoneornil(L, 3) ? method : check_string(L, METHOD_ARGUMENT(method, 3), NULL);
  if (realm_load(L, 1, text, size, name) != LUA_OK) return false;
  if (observe_wants_steps(upvalue_runtime(L))) {
    lua_pushvalue(L, -1);
    lua_pushvalue(L, 2);
    observe_step(L, upvalue_runtime(L), "compiled", 2);
  }
  return true;
}

static int lib_realm_load(lua_State *L) {
  if (load_source(L, "load")) return 1;
  luaL_pushfail(L);
  lua_insert(L, -2);
  return 2;
}

static int lib_load_with_env(lua_State *L) {
  lua_settop(L, 4);
  if (lib_realm_load(L) == 2) return 2;
  lua_pushvalue(L, 4);
  lua_setupvalue(L, -2, 1);
  return 1;
}

static int lib_realm_eval(lua_State *L) {
  if (!load_source(L, "eval")) return lua_error(L);
  return realm_call(L, upvalue_runtime(L), 1, 0);
}

static int lib_realm_call(lua_State *L) {
  check_open_realm(L, "call");
  check_callable(L, METHOD_ARGUMENT("call", 2));
  return realm_call(L, upvalue_runtime(L), 1, lua_gettop(L) - 2);
}

static int lib_realm_bind(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_self(L, rt, TYPE_REALM, "bind");
  check_callable(L, METHOD_ARGUMENT("bind", 2));
  visit_push_bound(L, rt, 1, 2);
  return 1;
}

static int lib_realm_queue(lua_State *L) {
  check_self(L, upvalue_runtime(L), TYPE_REALM, "queue");
  lua_getiuservalue(L, 1, REALM_QUEUE);
  return 1;
}

static int lib_realm_set_queue(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_self(L, rt, TYPE_REALM, "setQueue");
  check_type(L, rt, METHOD_ARGUMENT("setQueue", 2), TYPE_QUEUE);
  if (run_state(rt)->entered > 0 || default_queue(rt)->is_draining) {
    return luaL_error(L, "cannot call 'setQueue' while a job or a realm call is executing");
  }
  realm_set_queue(L, rt, 1, 2);
  return 0;
}

static int lib_realm_stats(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_self(L, rt, TYPE_REALM, "stats");
  Usage usage = usage_of_realm(L, rt, 1);
  lua_createtable(L, 0, 4);
  set_number(L, "timeMs", usage.time_ms);
  set_integer(L, "calls", usage.calls);
  set_integer(L, "timers", usage.timers);
  if (usage.bytes >= 0) set_integer(L, "bytes", usage.bytes);
  return 1;
}

static int lib_realm_close(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  if (check_self(L, rt, TYPE_REALM, "close") == context_state(rt)->main_realm) {
    return luaL_error(L, "cannot close the main realm");
  }
  realm_close(L, rt, 1);
  return 0;
}

/* Upvalue 2 is the table of methods. */
static int index_realm(lua_State *L) {
  check_self(L, upvalue_runtime(L), TYPE_REALM, "__index");
  const char *key = lua_type(L, 2) == LUA_TSTRING ? lua_tostring(L, 2) : "";
  if (strcmp(key, "name") == 0)
    lua_getiuservalue(L, 1, REALM_NAME);
  else if (strcmp(key, "env") == 0)
    lua_getiuservalue(L, 1, REALM_ENV);
  else
    lua_getfield(L, lua_upvalueindex(2), key);
  return 1;
}

void bind_realms(lua_State *L, Runtime *rt) {
  static const luaL_Reg functions[] = {{"currentRealm", lib_current_realm}, {NULL, NULL}};
  static const luaL_Reg methods[] = {
      {"load", lib_realm_load},   {"eval", lib_realm_eval},   {"call", lib_realm_call},
      {"bind", lib_realm_bind},   {"queue", lib_realm_queue}, {"setQueue", lib_realm_set_queue},
      {"close", lib_realm_close}, {"stats", lib_realm_stats}, {NULL, NULL}};
  static const luaL_Reg metamethods[] = {{"__close", lib_realm_close}, {NULL, NULL}};
  add_functions(L, rt, functions);
  define_type(L, rt, TYPE_REALM, "Realm", methods, metamethods);
  push_metatable(L, rt, TYPE_REALM);
  lua_getfield(L, -1, "__index");
  push_closure(L, rt, index_realm, 1);
  lua_setfield(L, -2, "__index");
  lua_pop(L, 1);
  push_root(L, rt, ROOT_MAIN_REALM);
  lua_setfield(L, -2, "mainRealm");
}

void bind_realm_making(lua_State *L, Runtime *rt) {
  static const luaL_Reg functions[] = {{"newRealm", lib_new_realm},
                                       {"startWithMemoryLimit", lib_start_with_memory_limit},
                                       {"loadWithEnv", lib_load_with_env},
                                       {NULL, NULL}};
  add_functions(L, rt, functions);
}
