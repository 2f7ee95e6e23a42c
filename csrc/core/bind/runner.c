/* For code that runs other code and watches over it: the test helpers and the command. */
#include <math.h>

#include "../async/cancel.h"
#include "../async/scope.h"
#include "../loop/drive.h"
#include "../loop/inspect.h"
#include "../loop/loop.h"
#include "bind.h"

static int lib_set_virtual_time(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  bool is_virtual = lua_toboolean(L, 1);
  lua_settop(L, 2);
  lua_pushboolean(L, timer_state(rt)->program_clock.is_virtual);
  if (!lua_isnil(L, 2)) loop_settings(rt)->silence_ms = luaL_checknumber(L, 2);
  drive_set_virtual_time(rt, is_virtual);
  return 1;
}

static int lib_advance(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  double ms = check_duration(L, ARGUMENT("advance", 1));
  drive_check_top_level(L, rt, "advance");
  drive_advance(L, rt, ms);
  return 0;
}

static int lib_drain(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  drive_check_top_level(L, rt, "drain");
  drive_drain(L, rt, lua_toboolean(L, 1));
  return 0;
}

static int lib_set_time_limit(lua_State *L) {
  double ms = lua_isnoneornil(L, 1) ? HUGE_VAL : check_duration(L, ARGUMENT("setTimeLimit", 1));
  loop_settings(upvalue_runtime(L))->time_limit = isinf(ms) ? 0 : system_clock() + ms;
  return 0;
}

static int lib_set_watcher(lua_State *L) {
  if (!lua_isnoneornil(L, 1)) check_callable(L, ARGUMENT("setWatcher", 1));
  lua_settop(L, 1);
  loop_set_value(L, upvalue_runtime(L), LOOP_WATCHER);
  return 0;
}

static int lib_new_root_scope(lua_State *L) {
  scope_new_root(L, upvalue_runtime(L));
  return 1;
}

static int lib_call_in_scope(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  if (!lua_isnil(L, 1)) check_type(L, rt, ARGUMENT("callInScope", 1), TYPE_SCOPE);
  check_callable(L, ARGUMENT("callInScope", 2));
  reserve_stack(L, 0);
  context_push_restorer(L, rt, CONTEXT_SCOPE);
  lua_insert(L, 2);
  lua_pushvalue(L, 1);
  context_change(L, rt, CONTEXT_SCOPE);
  return context_call_then_restore(L);
}

static Runtime *check_root_scope(lua_State *L, const char *name) {
  Runtime *rt = upvalue_runtime(L);
  const Scope *scope = check_type(L, rt, ARGUMENT(name, 1), TYPE_SCOPE);
  if (!scope->is_root) refuse_argument(L, ARGUMENT(name, 1), "root scope");
  return rt;
}

static int lib_inspect_scope(lua_State *L) {
  inspect_push(L, check_root_scope(L, "inspectScope"), 1);
  return 1;
}

static int lib_cancel_tasks(lua_State *L) {
  inspect_cancel_tasks(L, check_root_scope(L, "cancelTasks"), 1);
  return 0;
}

static int lib_drop_calls(lua_State *L) {
  Runtime *rt = check_root_scope(L, "dropCalls");
  lua_settop(L, 1);
  cancel_push_members(L, rt, 1);
  cancel_drop_members(L, rt);
  return 0;
}

void bind_runner(lua_State *L, Runtime *rt) {
  static const luaL_Reg functions[] = {{"setVirtualTime", lib_set_virtual_time},
                                       {"advance", lib_advance},
                                       {"drain", lib_drain},
                                       {"setTimeLimit", lib_set_time_limit},
                                       {"setWatcher", lib_set_watcher},
                                       {"newRootScope", lib_new_root_scope},
                                       {"callInScope", lib_call_in_scope},
                                       {"inspectScope", lib_inspect_scope},
                                       {"cancelTasks", lib_cancel_tasks},
                                       {"dropCalls", lib_drop_calls},
                                       {NULL, NULL}};
  add_functions(L, rt, functions);
}
