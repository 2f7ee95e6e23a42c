/* The slot maps that keep waiting tasks alive: the runtime's, and one for each subclock. */
#ifndef MICROTASK_TASK_MAP_H
#define MICROTASK_TASK_MAP_H

#include "../base/ledger.h"
#include "state.h"

/* [-0, +1, -] Pushes the table of the runtime's map. */
HOT void tasks_push_table(lua_State *L, const Runtime *rt) {
  lua_pushvalue(timer_state(rt)->task_stack, 1);
  lua_xmove(timer_state(rt)->task_stack, L, 1);
}

/* [-0, +0, m] Adds a task to that map, for which no realm pays, and gives its place. */
HOT int tasks_hold(lua_State *L, Runtime *rt, Index task) {
  tasks_push_table(L, rt);
  AccountId payer = ledger_suspend(rt);
  int place = slot_map_add(L, &edit_timer_state(rt)->tasks, task);
  ledger_resume(rt, payer);
  lua_pop(L, 1);
  return place;
}

/* [-0, +1, -] Pushes a task that is in that map. */
static inline void task_push(lua_State *L, const Runtime *rt, const Task *task) {
  lua_rawgeti(timer_state(rt)->task_stack, 1, task->place);
  lua_xmove(timer_state(rt)->task_stack, L, 1);
}

/* Whether `task_map_compact` is worth its time. */
static inline bool task_map_is_sparse(const SlotMap *map) {
  enum { SMALL_MAP = 256 };
  return map->used > SMALL_MAP && map->count < map->used / 8;
}

/* [-1, +0, m] Moves the tasks from the map's table, on top, to the empty one below it. */
static inline void task_map_compact(lua_State *L, SlotMap *map) {
  int count = 0;
  slot_map_append_to(L, map, lua_gettop(L), lua_gettop(L) - 1, &count);
  lua_pop(L, 1);
  for (int place = 1; place <= count; place++) {
    lua_rawgeti(L, -1, place);
    ((Task *)lua_touserdata(L, -1))->place = place;
    lua_pop(L, 1);
  }
  *map = (SlotMap){.count = count, .used = count};
}

#endif
