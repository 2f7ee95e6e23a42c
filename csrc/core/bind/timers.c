#include "../async/operation.h"
#include "../context/clock_choice.h"
#include "../sync/timeout.h"
#include "../timer/subclock.h"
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
  task_set_ref(rt, check_self(L, rt, TYPE_TASK, method), has_ref);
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
  if (task->clock == NULL) return luaL_error(L, "only a timeout or an interval has 'refresh'");
  lua_settop(L, 1);
  task_refresh(L, rt, 1);
  return 1;
}

static int start_sleep(lua_State *L, TaskKind kind) {
  check_no_options(L, ARGUMENT("sleep", 2));
  operation_start_task(L, upvalue_runtime(L), kind, check_ms(L, ARGUMENT("sleep", 1)));
  return 1;
}

static int lib_sleep(lua_State *L) {
  return start_sleep(L, TASK_TIMEOUT);
}

static int start_timeout(lua_State *L, TaskKind kind) {
  Runtime *rt = upvalue_runtime(L);
  double ms = check_duration(L, ARGUMENT("timeout", 1));
  if (!lua_isfunction(L, 2) && test_promise(L, rt, 2) != NULL) {
    refuse_because(L, ARGUMENT("timeout", 2),
                   "a promise's work began outside the timeout and would go on: pass the function "
                   "that starts it, or timeout(ms, await, promise) only to stop waiting");
  }
  check_callable(L, ARGUMENT("timeout", 2));
  return timeout_start(L, rt, kind, ms);
}

static int lib_timeout(lua_State *L) {
  return start_timeout(L, TASK_TIMEOUT);
}

static int lib_next_turn(lua_State *L) {
  operation_start_task(L, upvalue_runtime(L), TASK_IMMEDIATE, 0);
  return 1;
}

static int lib_yield_after(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  double ms = check_ms(L, ARGUMENT("yieldAfter", 1));
  if (program_now(rt) - loop_state(rt)->task_start >= ms) return lib_next_turn(L);
  promise_from(L, rt, 0);
  return 1;
}

static int lib_now(lua_State *L) {
  const Runtime *rt = upvalue_runtime(L);
  Clock *clock = UNLIKELY(context_state(rt)->has_clocks) ? context_push_clock(L, rt) : NULL;
  lua_pushnumber(L, clock != NULL ? subclock_now(clock) : program_now(rt));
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
                                       {"timeout", lib_timeout},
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

/* [-1, +0, v] Removes `realClock`, which leaves the arguments of the public function. */
static void remove_real_clock(lua_State *L, const char *method) {
  if (!lua_rawequal(L, 1, lua_upvalueindex(2)))
    luaL_error(L, "calling '%s' on bad self (realClock expected): call it with a colon", method);
  lua_remove(L, 1);
}

static int lib_real_clock_now(lua_State *L) {
  remove_real_clock(L, "now");
  lua_pushnumber(L, clock_now(&timer_state(upvalue_runtime(L))->real_clock));
  return 1;
}

static int lib_real_clock_sleep(lua_State *L) {
  remove_real_clock(L, "sleep");
  return start_sleep(L, TASK_REAL_TIMEOUT);
}

static int lib_real_clock_timeout(lua_State *L) {
  remove_real_clock(L, "timeout");
  return start_timeout(L, TASK_REAL_TIMEOUT);
}

static int lib_real_clock_set_timeout(lua_State *L) {
  remove_real_clock(L, "setTimeout");
  return start_timer(L, "setTimeout", TASK_REAL_TIMEOUT);
}

static int lib_real_clock_set_interval(lua_State *L) {
  remove_real_clock(L, "setInterval");
  return start_timer(L, "setInterval", TASK_REAL_INTERVAL);
}

void bind_real_clock(lua_State *L, Runtime *rt) {
  static const luaL_Reg methods[] = {{"now", lib_real_clock_now},
                                     {"sleep", lib_real_clock_sleep},
                                     {"timeout", lib_real_clock_timeout},
                                     {"setTimeout", lib_real_clock_set_timeout},
                                     {"setInterval", lib_real_clock_set_interval},
                                     {NULL, NULL}};
  add_namespace(L, rt, "realClock", methods);
}
