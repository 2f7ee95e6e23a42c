/* Calls between the host and Lua, in both directions. */
#include "../async/activation.h"
#include "../base/stack_walk.h"
#include "../bind/bind.h"
#include "../failure/failure.h"
#include "../failure/frames.h"
#include "../loop/drive.h"
#include "../loop/loop.h"
#include "../loop/mailbox.h"
#include "../realm/watchdog.h"
#include "../timer/clock.h"
#include "embed.h"

Runtime *embed_runtime(lua_State *L) {
  reserve_stack(L, 0);
  Runtime *rt = runtime_find(L);
  if (rt == NULL) luaL_error(L, "microtask is not open in this state: call mt_open first");
  return rt;
}

void *embed_check_type(lua_State *L, int value, Type type, const char *function) {
  return check_type(L, embed_runtime(L), (Argument){function, lua_absindex(L, value), 2, NULL},
                    type);
}

/* luv gives whole milliseconds, so the same deadline may seem to have moved by one. */
void embed_wake_host(lua_State *L, Runtime *rt) {
  const Loop *loop = loop_state(rt);
  if (!loop->settings.is_watched || rt->depth > 0 || rt->closed || watchdog_is_terminating(rt))
    return;
  double ms = drive_ms_until_due(L, rt);
  double due = program_now(rt) + ms;
  if (ms < 0 || due + 1 >= loop->settings.host_wakes_at) return;
  loop_settings(rt)->host_wakes_at = due;
  wakeup_send(&loop->mailbox->wakeup);
}

void mt_push(lua_State *L, const char *name) {
  Index result = lua_gettop(L) + 1;
  push_root(L, embed_runtime(L), ROOT_MODULE);
  lua_getfield(L, -1, "modules");
  lua_getfield(L, -1, "shared");
  if (lua_getfield(L, -1, "module") != LUA_TTABLE) luaL_error(L, "call mt_open first");
  if (lua_getfield(L, -1, name) == LUA_TNIL) luaL_error(L, "microtask has no field '%s'", name);
  lua_replace(L, result);
  lua_settop(L, result);
}

void embed_call(lua_State *L, const char *space, const char *name, int n, int results) {
  mt_push(L, space != NULL ? space : name);
  if (space != NULL) {
    lua_getfield(L, -1, name);
    lua_remove(L, -2);
  }
  lua_insert(L, -(n + 1));
  lua_call(L, n, results);
}

void embed_call_method(lua_State *L, int self, const char *name, int n, int results) {
  embed_runtime(L);
  self = lua_absindex(L, self);
  int type = lua_type(L, self);
  if ((type != LUA_TUSERDATA && type != LUA_TTABLE) || lua_getfield(L, self, name) == LUA_TNIL) {
    luaL_error(L, "the %s at index %d has no method '%s'", lua_typename(L, type), self, name);
  }
  lua_pushvalue(L, self);
  lua_rotate(L, -(n + 2), 2);
  lua_call(L, n + 1, results);
}

typedef struct Callback {
  mt_callback function;
  void *data;
} Callback;

static int call_host(lua_State *L) {
  const Callback *callback = lua_touserdata(L, lua_upvalueindex(1));
  callback->function(L, callback->data);
  return 0;
}

void embed_push_callback(lua_State *L, mt_callback callback, void *data) {
  if (callback == NULL) luaL_error(L, "the callback is NULL");
  *(Callback *)lua_newuserdatauv(L, sizeof(Callback), 0) = (Callback){callback, data};
  lua_pushcclosure(L, call_host, 1);
}

typedef struct AttemptCall {
  Attempt attempt;
  void *data;
  mt_status status;
} AttemptCall;

static int run_attempt(lua_State *L) {
  const AttemptCall *call = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return call->attempt(L, call->data);
}

/* [-1, +2, m] Replaces an error with a failure as the host sees one. */
static void describe_error(lua_State *L, Runtime *rt, AttemptCall *call) {
  Index reason = lua_gettop(L);
  lua_pushvalue(L, reason);
  failure_from_error(L, rt);
  if (watchdog_is_terminating(rt)) {
    call->status = MT_TERMINATED;
    watchdog_push_termination(L, rt);
    lua_copy(L, -1, reason);
    failure_wrap(L);
    lua_replace(L, reason + 1);
    if (at_top_level(L, rt) && !is_under_script(L)) drive_end_termination(L, rt);
  }
  failure_push_report(L, rt, reason + 1, "");
  lua_replace(L, reason + 1);
}

/* Describing an error allocates, so that has to be under protection too. */
static int run_and_describe(lua_State *L) {
  AttemptCall *call = lua_touserdata(L, -1);
  Runtime *rt = embed_runtime(L);
  int count = lua_gettop(L);
  push_root(L, rt, ROOT_CATCHER);
  lua_pushcfunction(L, run_attempt);
  lua_rotate(L, 1, 2);
  bool ok = lua_pcall(L, count, LUA_MULTRET, 1) == LUA_OK;
  reserve_stack(L, 0);
  call->status = ok ? MT_OK : MT_ERROR;
  if (!ok) describe_error(L, rt, call);
  embed_wake_host(L, rt);
  return lua_gettop(L) - 1;
}

mt_status embed_try(lua_State *L, Attempt attempt, void *data, int n, int results) {
  Index base = lua_gettop(L) - n;
  AttemptCall call = {attempt, data, MT_OK};
  lua_pushcfunction(L, run_and_describe);
  lua_insert(L, base + 1);
  lua_pushlightuserdata(L, &call);
  if (lua_pcall(L, n + 1, LUA_MULTRET, 0) != LUA_OK) {
    lua_pushvalue(L, -1);
    return call.status == MT_OK ? MT_ERROR : call.status;
  }
  if (call.status == MT_OK && results != LUA_MULTRET) lua_settop(L, base + results);
  return call.status;
}

static int attempt_method(lua_State *L, void *name) {
  embed_call_method(L, 1, *(const char **)name, lua_gettop(L) - 1, LUA_MULTRET);
  return lua_gettop(L) - 1;
}

mt_status embed_try_method(lua_State *L, int self, const char *name, int n, int results) {
  lua_pushvalue(L, self);
  lua_insert(L, -(n + 1));
  return embed_try(L, attempt_method, (void *)&name, n + 1, results);
}
