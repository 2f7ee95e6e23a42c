/* What the explorer is built on. `lua/microtask/types/core.lua` describes each function. */
#include "../loop/steering.h"

#include "../async/scope.h"
#include "../loop/drain.h"
#include "../loop/drive.h"
#include "../timer/clock.h"
#include "../timer/task_start.h"
#include "bind.h"

static Runtime *check_steered(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  if (!loop_state(rt)->steering.is_on) luaL_error(L, "the loop is not being steered");
  return rt;
}

static int lib_begin_steering(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  drive_check_top_level(L, rt, "explore");
  if (loop_state(rt)->steering.is_on) return luaL_error(L, "the loop is being steered already");
  do {
    drive_drain(L, rt, true);
  } while (loop_state(rt)->phase != PHASE_NONE);
  steering_begin(L, rt);
  return 0;
}

static int lib_finish_steering(lua_State *L) {
  Runtime *rt = check_steered(L);
  steering_restart(L, rt, 0);
  steering_end(L, rt);
  return 0;
}

static int lib_restart(lua_State *L) {
  steering_restart(L, check_steered(L), luaL_checknumber(L, 1));
  return 0;
}

static int lib_next_phase(lua_State *L) {
  Runtime *rt = check_steered(L);
  steering_advance(L, rt);
  lua_pushboolean(L, loop_state(rt)->phase == PHASE_IO);
  return 1;
}

static int lib_has_work(lua_State *L) {
  const Runtime *rt = upvalue_runtime(L);
  lua_pushboolean(L, !list_is_empty(&loop_state(rt)->batch) || drain_has_work(rt));
  return 1;
}

static int lib_run_batch(lua_State *L) {
  drive_batch(L, check_steered(L), lua_toboolean(L, 1));
  return 0;
}

static int lib_pause(lua_State *L) {
  Runtime *rt = check_steered(L);
  set_top_level_woken(rt, true);
  return 0;
}

static int lib_complete(lua_State *L) {
  Runtime *rt = check_steered(L);
  lua_settop(L, 1);
  reserve_stack(L, 0);
  Task *task = task_start(L, rt, TASK_COMPLETION, 0, 1, 0);
  if (task->state == TASK_IN_LIST) steering_add_to_batch(rt, task);
  return 0;
}

static int lib_jump(lua_State *L) {
  Runtime *rt = check_steered(L);
  steering_jump(rt, luaL_checknumber(L, 1));
  lua_pushnumber(L, steering_sum_due_delays(rt));
  return 1;
}

static int lib_look(lua_State *L) {
  const Runtime *rt = check_steered(L);
  lua_pushnumber(L, steering_next_due(rt));
  lua_pushboolean(L, clock_has_timers(&timer_state(rt)->program_clock));
  lua_pushinteger(L, (lua_Integer)rt->serial);
  lua_pushboolean(L,
                  sync_state(rt)->expecting_inboxes > loop_state(rt)->steering.expecting_inboxes);
  return 4;
}

static int lib_is_alive(lua_State *L) {
  lua_pushboolean(L, steering_is_alive(check_steered(L)));
  return 1;
}

static int lib_has_real_timers(lua_State *L) {
  const Runtime *rt = check_steered(L);
  lua_pushboolean(L, count_real_references(timer_state(rt)) >
                         loop_state(rt)->steering.real_references);
  return 1;
}

static int lib_first_deadline(lua_State *L) {
  lua_pushnumber(L, steering_first_deadline(check_steered(L), (uint64_t)luaL_checkinteger(L, 1)));
  return 1;
}

static int lib_has_members(lua_State *L) {
  const Scope *scope = check_type(L, upvalue_runtime(L), ARGUMENT("hasMembers", 1), TYPE_SCOPE);
  lua_pushboolean(L, scope->members.count > 0);
  return 1;
}

void bind_steering(lua_State *L, Runtime *rt) {
  static const luaL_Reg functions[] = {{"begin", lib_begin_steering},
                                       {"finish", lib_finish_steering},
                                       {"restart", lib_restart},
                                       {"nextPhase", lib_next_phase},
                                       {"hasWork", lib_has_work},
                                       {"runBatch", lib_run_batch},
                                       {"pause", lib_pause},
                                       {"complete", lib_complete},
                                       {"jump", lib_jump},
                                       {"look", lib_look},
                                       {"isAlive", lib_is_alive},
                                       {"hasRealTimers", lib_has_real_timers},
                                       {"firstDeadline", lib_first_deadline},
                                       {"hasMembers", lib_has_members},
                                       {NULL, NULL}};
  add_functions(L, rt, functions);
}
