#include <math.h>

#include "../context/belongings.h"
#include "../failure/events.h"
#include "../loop/drive.h"
#include "../loop/inspect.h"
#include "../loop/loop.h"
#include "../run/long_task.h"
#include "../timer/clock.h"
#include "bind.h"

static int lib_run(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  drive_check_top_level(L, rt, "run");
  if (lua_gettop(L) == 1 && lua_isnil(L, 1)) lua_pop(L, 1);
  if (lua_gettop(L) > 0) {
    check_callable(L, ARGUMENT("run", 1));
    push_closure(L, rt, lib_spawn, 0);
    lua_insert(L, 1);
    lua_call(L, lua_gettop(L) - 1, 1);
  }
  return drive_run(L, rt);
}

static int lib_step(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  double budget = lua_isnoneornil(L, 1) ? HUGE_VAL : check_duration(L, ARGUMENT("step", 1));
  drive_check_top_level(L, rt, "step");
  double ms = drive_step(L, rt, budget);
  if (ms < 0)
    lua_pushnil(L);
  else if (ms == 0)
    lua_pushinteger(L, 0);
  else
    lua_pushnumber(L, ms);
  return 1;
}

static double check_setting(lua_State *L, Index index, const char *name, double current) {
  if (lua_isnil(L, index)) return current;
  double value = lua_type(L, index) == LUA_TNUMBER ? lua_tonumber(L, index) : 0;
  if (!(value > 0)) {
    luaL_error(L, "bad argument #1 to 'configure' (positive number expected for '%s')", name);
  }
  return value;
}

static int lib_configure(lua_State *L) {
  static const char *const names[] = {"frameMs", "longTaskMs", "starvationJobs", NULL};
  Runtime *rt = upvalue_runtime(L);
  push_options(L, ARGUMENT("configure", 1), names);
  double frame_ms = check_setting(L, 2, names[0], timer_state(rt)->frame_ms);
  double long_task_ms = check_setting(L, 3, names[1], run_state(rt)->long_task_ms);
  double jobs = check_setting(L, 4, names[2], (double)run_state(rt)->starvation_jobs);
  if (isinf(frame_ms)) return luaL_error(L, "bad argument #1 to 'configure' (frameMs is infinite)");
  clock_set_frame_ms(rt, frame_ms);
  set_long_task_ms(rt, long_task_ms);
  set_starvation_jobs(rt, (lua_Integer)ceil(fmin(jobs, 0x1p60)));
  return 0;
}

static int lib_on(lua_State *L) {
  static const char *const names[] = {
      "uncaughtError", "unhandledRejection", "rejectionHandled", "beforeExit",
      "longTask",      "starvation",         "suppressedError",  NULL};
  int event = check_choice(L, ARGUMENT("on", 1), names);
  check_callable(L, ARGUMENT("on", 2));
  check_no_options(L, ARGUMENT("on", 3));
  realm_push_listener(L, upvalue_runtime(L), 2);
  events_listen(L, upvalue_runtime(L), (Event)event, lua_gettop(L));
  return 1;
}

static int lib_inspect(lua_State *L) {
  inspect_push(L, upvalue_runtime(L), 0);
  return 1;
}

static int lib_loop_stats(lua_State *L) {
  const Runtime *rt = upvalue_runtime(L);
  const Loop *loop = loop_state(rt);
  lua_createtable(L, 0, 4);
  set_integer(L, "turns", loop->turns);
  set_integer(L, "longTasks", run_state(rt)->long_tasks);
  set_integer(L, "droppedFrames", timer_state(rt)->dropped_frames);
  set_number(L, "maxLagMs", loop->max_lag_ms);
  return 1;
}

void bind_loop(lua_State *L, Runtime *rt) {
  static const luaL_Reg functions[] = {
      {"run", lib_run}, {"step", lib_step},       {"configure", lib_configure},
      {"on", lib_on},   {"inspect", lib_inspect}, {"loopStats", lib_loop_stats},
      {NULL, NULL}};
  add_functions(L, rt, functions);
}
