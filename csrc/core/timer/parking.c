#include "parking.h"

#include "subclock.h"
#include "task_map.h"

/* [-0, +0, m] */
static void park_subclocks(lua_State *L, Runtime *rt, Task *list) {
  if (!context_state(rt)->has_clocks) return;
  reserve_stack(L, 0);
  lua_newtable(L);
  Index timers = lua_gettop(L);
  subclocks_list_timers(L, rt, timers);
  subclocks_save(L, rt);
  for (lua_Integer i = 1; lua_rawgeti(L, timers, i) != LUA_TNIL; i++, lua_pop(L, 1))
    subclock_take(L, rt, timers + 1, list);
  lua_pop(L, 2);
}

/* [-0, +0, m] */
static void unpark_task(lua_State *L, Runtime *rt, Task *task) {
  if (task->has_subclock) {
    task_push(L, rt, task);
    subclock_reserve(L, rt, lua_gettop(L));
    if (task->state == TASK_IN_LIST) subclock_put_back(L, rt, lua_gettop(L));
    lua_pop(L, 1);
    return;
  }
  list_remove(task);
  if (task->clock != NULL)
    heap_insert(&task->clock->heap, task);
  else
    list_append(list_of(edit_timer_state(rt), task->kind), task);
}

void tasks_park(lua_State *L, Runtime *rt, Parked *parked) {
  Timers *timers = edit_timer_state(rt);
  *parked = (Parked){.was_virtual = timers->program_clock.is_virtual,
                     .virtual_now = timers->program_clock.virtual_now,
                     .frame_origin = timers->frame_origin,
                     .frame_due = timers->frame_due};
  list_init(&parked->tasks);
  list_init(&parked->overdue);
  park_subclocks(L, rt, &parked->tasks);
  list_move(&timers->overdue, &parked->overdue);
  clock_collect_due(rt, TASK_TIMEOUT, HUGE_VAL, &parked->tasks);
  list_move(&timers->completions, &parked->tasks);
  list_move(&timers->immediates, &parked->tasks);
  list_move(&timers->frames, &parked->tasks);
  timers->program_clock.is_virtual = true;
}

void tasks_unpark(lua_State *L, Runtime *rt, Parked *parked) {
  Timers *timers = edit_timer_state(rt);
  timers->program_clock.is_virtual = parked->was_virtual;
  timers->program_clock.virtual_now = parked->virtual_now;
  timers->frame_origin = parked->frame_origin;
  timers->frame_due = parked->frame_due;
  subclocks_rewind(L, rt);
  /* The loop measures its lag from the deadline, which only a timer has had so far. */
  for (Task *task = parked->overdue.next; task != &parked->overdue; task = task->next)
    task->deadline = program_now(rt);
  list_move(&parked->overdue, &timers->overdue);
  while (!list_is_empty(&parked->tasks)) unpark_task(L, rt, parked->tasks.next);
}
