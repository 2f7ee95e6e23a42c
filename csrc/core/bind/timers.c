#include "../async/operation.h"
#include "../loop/state.h"
#include "../timer/clock.h"
#include "../timer/task.h"
#include "../timer/task_start.h"
#include "bind.h"

static int start_timer(lua_State *L, const char *name, TaskKind kind) {
  check_callable(L, ARGUMENT(name, 1));
  double ms = lua_isnoneornil(L, 2) ? 0 : check_ms(L, ARGUMENT(name, 2));
  int count = lua_gettop(L) - 2;
  task_start(L, upvalue_runtime(L), kind, ms, 1, count > 0 ? count : 0);
  return 1;
}

static int lib_set_timeout(lua_State *L) {
  return start_timer(L, "setTimeout", TASK_TIMEOUT);
}

static int lib_set_interval(lua_State *L) {
  return start_timer(L, "setInterval", TASK_INTERVAL);
}

static int start_task(lua_State *L, const char *name, TaskKind kind) {
  check_callable(L, ARGUMENT(name, 1));
  task_start(L, upvalue_runtime(L), kind, 0, 1, lua_gettop(L) - 1);
  return 1;
}

static int lib_set_immediate(lua_State *L) {
  return start_task(L, "setImmediate", TASK_IMMEDIATE);
}

static int lib_next_tick(lua_State *L) {
  start_task(L, "nextTick", TASK_TICK);
  return 0;
}

static int lib_request_animation_frame(lua_State *L) {
  lua_settop(L, 1);
  return start_task(L, "requestAnimationFrame", TASK_FRAME);
}

static int cancel_handle(lua_State *L, Runtime *rt) {
  task_cancel(L, rt, 1);
  tasks_trim(L, rt);
  return 0;
}

/* As in JavaScript, each clears any kind of handle, and does nothing with none. */
static int clear_handle(lua_State *L, const char *name) {
  Runtime *rt = upvalue_runtime(L);
  if (lua_isnoneornil(L, 1)) return 0;
  check_type(L, rt, ARGUMENT(name, 1), TYPE_TASK);
  return cancel_handle(L, rt);
}

static int lib_clear_timeout(lua_State *L) {
  return clear_handle(L, "clearTimeout");
}

static int lib_clear_interval(lua_State *L) {
  return clear_handle(L, "clearInterval");
}

static int lib_clear_immediate(lua_State *L) {
  return clear_handle(L, "clearImmediate");
}

static int lib_cancel_animation_frame(lua_State *L) {
  return clear_handle(L, "cancelAnimationFrame");
}

static int lib_handle_cancel(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_self(L, rt, TYPE_TASK, "cancel");
  return cancel_handle(L, rt);
}

static int set_ref(lua_State *L, const char *method, bool has_ref) {
  Runtime *rt = upvalue_runtime(L);
  task_set_ref(rt->timers, check_self(L, rt, TYPE_TASK, method), has_ref);
  lua_settop(L, 1);
  return 1;
}

static int lib_handle_ref(lua_State *L) {
  return set_ref(L, "ref", true);
}

static int lib_handle_unref(lua_State *L) {
  return set_ref(L, "unref", false);
}

static int lib_handle_refresh(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  const Task *task = check_self(L, rt, TYPE_TASK, "refresh");
  if (task->kind > TASK_INTERVAL)
    return luaL_error(L, "only a timeout or an interval has 'refresh'");
  lua_settop(L, 1);
  task_refresh(L, rt, 1);
  return 1;
}

static int lib_sleep(lua_State *L) {
  check_no_options(L, ARGUMENT("sleep", 2));
  operation_start_task(L, upvalue_runtime(L), TASK_TIMEOUT, check_ms(L, ARGUMENT("sleep", 1)));
  return 1;
}

static int lib_next_turn(lua_State *L) {
  operation_start_task(L, upvalue_runtime(L), TASK_IMMEDIATE, 0);
  return 1;
}

static int lib_yield_after(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  double ms = check_ms(L, ARGUMENT("yieldAfter", 1));
  if (clock_now(rt->timers) - rt->loop->task_start >= ms) return lib_next_turn(L);
  promise_from(L, rt, 0);
  return 1;
}

static int lib_now(lua_State *L) {
  lua_pushnumber(L, clock_now(upvalue_runtime(L)->timers));
  return 1;
}

void bind_timers(lua_State *L, Runtime *rt) {
  static const luaL_Reg functions[] = {{"setTimeout", lib_set_timeout},
                                       {"setInterval", lib_set_interval},
                                       {"setImmediate", lib_set_immediate},
                                       {"nextTick", lib_next_tick},
                                       {"requestAnimationFrame", lib_request_animation_frame},

                                       {"clearTimeout", lib_clear_timeout},
                                       {"clearInterval", lib_clear_interval},
                                       {"clearImmediate", lib_clear_immediate},
                                       {"cancelAnimationFrame", lib_cancel_animation_frame},
                                       {"sleep", lib_sleep},
                                       {"nextTurn", lib_next_turn},
                                       {"yieldAfter", lib_yield_after},
                                       {"now", lib_now},
                                       {NULL, NULL}};
  static const luaL_Reg methods[] = {{"cancel", lib_handle_cancel},
                                     {"ref", lib_handle_ref},
                                     {"unref", lib_handle_unref},
                                     {"refresh", lib_handle_refresh},
                                     {NULL, NULL}};
  static const luaL_Reg metamethods[] = {{"__close", lib_handle_cancel}, {NULL, NULL}};
  add_functions(L, rt, functions);
  define_type(L, rt, TYPE_TASK, "Handle", methods, metamethods);
}
