/* What the library's Lua modules need from the core, and programs do not. */
#include <math.h>

#include "../async/cancel.h"
#include "../async/scope.h"
#include "../base/errors.h"
#include "../base/library_code.h"
#include "../debug/job_source.h"
#include "../debug/steps.h"
#include "../failure/events.h"
#include "../loop/drive.h"
#include "../loop/inspect.h"
#include "../promise/combinators.h"
#include "../promise/job.h"
#include "../promise/rejections.h"
#include "../run/checkpoint.h"
#include "../timer/clock.h"
#include "../timer/task.h"
#include "bind.h"

static int lib_new_error(lua_State *L) {
  const char *name = check_string(L, ARGUMENT("newError", 1), NULL);
  check_string(L, ARGUMENT("newError", 2), NULL);
  lua_settop(L, 2);
  make_error(L, upvalue_runtime(L), name);
  return 1;
}

static int lib_list_length(lua_State *L) {
  lua_settop(L, 1);
  lua_Integer length = list_length(L, upvalue_runtime(L), 1);
  if (length >= 0) {
    lua_pushinteger(L, length);
    return 1;
  }
  luaL_pushfail(L);
  lua_insert(L, -2);
  return 2;
}

static int lib_claim(lua_State *L) {
  library_claim(L, upvalue_runtime(L), 1);
  return 0;
}

static int lib_essential(lua_State *L) {
  check_callable(L, ARGUMENT("essential", 1));
  lua_settop(L, 1);
  make_essential(L, upvalue_runtime(L));
  return 1;
}

static int lib_caller_source(lua_State *L) {
  push_source_of_caller(L, upvalue_runtime(L));
  return 1;
}

static int lib_note_site(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_type(L, rt, ARGUMENT("noteSite", 1), TYPE_PROMISE);
  lua_settop(L, 2);
  if (!lua_isstring(L, 2)) push_source_of_caller(L, rt);
  rejections_note_site(L, rt, 1);
  lua_settop(L, 1);
  return 1;
}

static int lib_keep(lua_State *L) {
  luaL_argcheck(L, lua_topointer(L, 1) != NULL, 1, "an object");
  checkpoint_keep(L, upvalue_runtime(L), 1);
  return 0;
}

static int lib_observe(lua_State *L) {
  static const char *const names[] = {"init", "settled", "before", "after", "step", NULL};
  int event = EVENT_INIT + check_choice(L, ARGUMENT("observe", 1), names);
  check_callable(L, ARGUMENT("observe", 2));
  lua_settop(L, 2);
  if (event == EVENT_STEP) steps_add_details(L, upvalue_runtime(L));
  events_listen(L, upvalue_runtime(L), (Event)event, 2);
  return 1;
}

/* Upvalue 2 is the context. */
static int call_in_context(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  luaL_checkany(L, 1);
  context_push(L, rt);
  lua_insert(L, 1);
  lua_pushvalue(L, lua_upvalueindex(2));
  context_enter(L, rt);
  int status = lua_pcall(L, lua_gettop(L) - 2, 1, 0);
  lua_pushvalue(L, 1);
  context_enter(L, rt);
  return status == LUA_OK ? 1 : lua_error(L);
}

static int lib_capture_context(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  context_push(L, rt);
  push_closure(L, rt, call_in_context, 1);
  return 1;
}

static int lib_set_virtual_time(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  bool is_virtual = lua_toboolean(L, 1);
  lua_pushboolean(L, rt->timers->is_virtual);
  if (is_virtual == rt->timers->is_virtual) return 1;
  clock_set_virtual(rt->timers, is_virtual);
  if (is_virtual) rt->loop->task_start = clock_now(rt->timers);
  return 1;
}

static int lib_advance(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  double ms = check_duration(L, ARGUMENT("advance", 1));
  if (isinf(ms)) return luaL_error(L, "bad argument #1 to 'advance' (it is infinite: use run)");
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

static int lib_real_now(lua_State *L) {
  lua_pushnumber(L, system_clock());
  return 1;
}

static int lib_set_time_limit(lua_State *L) {
  double ms = lua_isnoneornil(L, 1) ? HUGE_VAL : check_duration(L, ARGUMENT("setTimeLimit", 1));
  upvalue_runtime(L)->loop->time_limit = isinf(ms) ? 0 : system_clock() + ms;
  return 0;
}

static int lib_new_root_scope(lua_State *L) {
  scope_new_root(L, upvalue_runtime(L));
  return 1;
}

static int lib_root_scope(lua_State *L) {
  scope_push_root(L, upvalue_runtime(L));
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

static int lib_set_poller(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  luaL_checktype(L, 1, LUA_TTABLE);
  rt->loop->poller_descriptor = (int)luaL_checkinteger(L, 2);
  lua_settop(L, 1);
  loop_set_value(L, rt, LOOP_POLLER);
  rt->loop->has_poller = true;
  return 0;
}

static int lib_on_luv_loaded(lua_State *L) {
  check_callable(L, ARGUMENT("onLuvLoaded", 1));
  lua_settop(L, 1);
  loop_set_value(L, upvalue_runtime(L), LOOP_FIND_POLLER);
  return 0;
}

void bind_support(lua_State *L, Runtime *rt) {
  static const luaL_Reg functions[] = {{"newError", lib_new_error},
                                       {"listLength", lib_list_length},
                                       {"claim", lib_claim},
                                       {"essential", lib_essential},
                                       {"callerSource", lib_caller_source},
                                       {"noteSite", lib_note_site},
                                       {"keep", lib_keep},
                                       {"observe", lib_observe},
                                       {"captureContext", lib_capture_context},
                                       {"setVirtualTime", lib_set_virtual_time},
                                       {"advance", lib_advance},
                                       {"drain", lib_drain},
                                       {"dropCalls", lib_drop_calls},
                                       {"realNow", lib_real_now},
                                       {"setTimeLimit", lib_set_time_limit},
                                       {"newRootScope", lib_new_root_scope},
                                       {"rootScope", lib_root_scope},
                                       {"callInScope", lib_call_in_scope},
                                       {"inspectScope", lib_inspect_scope},
                                       {"cancelTasks", lib_cancel_tasks},
                                       {"setPoller", lib_set_poller},
                                       {"onLuvLoaded", lib_on_luv_loaded},
                                       {NULL, NULL}};
  add_functions(L, rt, functions);
  lua_newtable(L);
  lua_setfield(L, -2, "shared");
}
