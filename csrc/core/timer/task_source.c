#include "task_source.h"

#include "../failure/events.h"
#include "../failure/source.h"
#include "subclock.h"

void task_push_site(lua_State *L, Runtime *rt, Index index) {
  Index function = push_user_value(L, index, TASK_SITE);
  if (lua_type(L, function) == LUA_TSTRING) return;
  push_source_of_line(L, rt, function, ((Task *)lua_touserdata(L, index))->line);
  if (lua_isnil(L, -1)) push_source_of_function(L, rt, push_user_value(L, index, TASK_ACTION));
  lua_replace(L, function);
  lua_settop(L, function);
}

void task_push_source(lua_State *L, Runtime *rt, Index task) {
  push_source_of_function(L, rt, push_user_value(L, task, TASK_ACTION));
  lua_remove(L, -2);
  if (!lua_isnil(L, -1)) return;
  lua_pop(L, 1);
  task_push_site(L, rt, task);
}

/* [-0, +2, m] What a task does, and to which promise, or for which object of a driver's. */
static void push_purpose(lua_State *L, Runtime *rt, Index index, const Task *task) {
  if (task->is_promise || task->is_own) {
    lua_pushstring(L, task->is_promise ? "fulfil" : "serve");
    lua_getiuservalue(L, index, task->is_promise ? TASK_ACTION : TASK_ARGUMENTS);
    return;
  }
  push_source_of_function(L, rt, push_user_value(L, index, TASK_ACTION));
  bool is_users = !lua_isnil(L, -1);
  lua_pop(L, 2);
  lua_pushstring(L, is_users ? "call" : NULL);
  lua_pushnil(L);
}

void task_push_context(lua_State *L, const Runtime *rt, Index index) {
  const Task *task = lua_touserdata(L, index);
  if (task->has_context)
    lua_getiuservalue(L, index, TASK_CONTEXT);
  else
    push_root(L, rt, ROOT_DEFAULT_CONTEXT);
}

void task_observe(lua_State *L, Runtime *rt, const char *step, Index index) {
  static const char *const NAMES[TASK_KINDS] = {
      [TASK_TIMEOUT] = "timer", [TASK_INTERVAL] = "interval", [TASK_IMMEDIATE] = "immediate",
      [TASK_FRAME] = "frame",   [TASK_REAL_TIMEOUT] = "io",   [TASK_COMPLETION] = "io",
      [TASK_TICK] = "tick"};
  if (!observe_wants_steps(rt)) return;
  const Task *task = lua_touserdata(L, index);
  reserve_stack(L, 0);
  lua_pushvalue(L, index);
  lua_pushstring(L, NAMES[task->kind]);
  mark_chunk_names(rt, true);
  task_push_source(L, rt, index);
  mark_chunk_names(rt, false);
  lua_pushnumber(L, task->delay);
  if (task->has_subclock)
    lua_pushstring(L, subclock_is_paused(task->clock) ? "a paused clock" : "a clock");
  else
    lua_pushnil(L);
  push_purpose(L, rt, index, task);
  observe_step(L, rt, step, 7);
}
