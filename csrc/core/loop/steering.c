#include "steering.h"

#include <math.h>

#include "../timer/clock.h"
#include "../timer/heap.h"
#include "../timer/subclock.h"
#include "../timer/task.h"
#include "backlog.h"
#include "interrupt.h"
#include "turn.h"

void steering_begin(lua_State *L, Runtime *rt) {
  edit_loop_state(rt)->steering =
      (Steering){.is_on = true, .expecting_inboxes = sync_state(rt)->expecting_inboxes};
  tasks_park(L, rt, &edit_loop_state(rt)->steering.parked);
  backlogs_give_up(rt, &edit_loop_state(rt)->steering.parked.overdue);
}

void steering_end(lua_State *L, Runtime *rt) {
  tasks_unpark(L, rt, &edit_loop_state(rt)->steering.parked);
  edit_loop_state(rt)->task_start = program_now(rt);
  edit_loop_state(rt)->steering.is_on = false;
  set_top_level_woken(rt, false);
}

void steering_jump(Runtime *rt, double now) {
  clock_jump(rt, now);
  edit_loop_state(rt)->task_start = now;
}

void steering_add_to_batch(Runtime *rt, Task *task) {
  list_remove(task);
  list_append(&edit_loop_state(rt)->batch, task);
}

/* [-0, +0, m] */
static void drop(lua_State *L, Runtime *rt, const Task *task) {
  task_push(L, rt, task);
  task_cancel(L, rt, lua_gettop(L));
  lua_pop(L, 1);
}

/* [-0, +0, m] */
static void drop_timers_of_subclocks(lua_State *L, Runtime *rt) {
  if (!context_state(rt)->has_clocks) return;
  lua_newtable(L);
  Index timers = lua_gettop(L);
  subclocks_list_timers(L, rt, timers);
  for (lua_Integer i = 1; lua_rawgeti(L, timers, i) != LUA_TNIL; i++, lua_pop(L, 1))
    task_cancel(L, rt, timers + 1);
  lua_pop(L, 2);
}

void steering_restart(lua_State *L, Runtime *rt, double now) {
  Loop *loop = edit_loop_state(rt);
  const Timers *timers = timer_state(rt);
  const Task *lists[] = {&loop->batch, &timers->overdue, &timers->ticks, &timers->immediates,
                         &timers->frames};
  reserve_stack(L, 0);
  drop_timers_of_subclocks(L, rt);
  for (const Task *timer; (timer = heap_first(&timers->program_clock.heap)) != NULL;) {
    /* Only a finalizer can have set an alarm again. */
    if (timer->kind == TASK_ALARM)
      drop_timers_of_subclocks(L, rt);
    else
      drop(L, rt, timer);
  }
  for (size_t i = 0; i < sizeof lists / sizeof(Task *); i++) {
    while (!list_is_empty(lists[i])) drop(L, rt, lists[i]->next);
  }
  loop->phase = PHASE_NONE;
  loop->steering.real_references = count_real_references(timers);
  loop->steering.tick_count = 0;
  loop->is_timing = false;
  loop->task_start = now;
  clock_restart(rt, now);
  subclocks_rewind(L, rt);
}

void steering_advance(lua_State *L, Runtime *rt) {
  interrupt_check(L, rt);
  edit_loop_state(rt)->steering.tick_count = 0;
  do {
    turn_begin_phase(L, rt);
  } while (loop_state(rt)->phase != PHASE_IO && list_is_empty(&loop_state(rt)->batch));
}

double steering_next_due(const Runtime *rt) {
  const Timers *timers = timer_state(rt);
  if (!list_is_empty(&timers->immediates) || !list_is_empty(&timers->completions) ||
      !list_is_empty(&timers->overdue))
    return -HUGE_VAL;
  double due = clock_next_due(&timers->program_clock);
  return list_is_empty(&timers->frames) ? due : fmin(due, timers->frame_due);
}

static lua_Integer count_referenced(const Task *list) {
  lua_Integer count = 0;
  for (const Task *task = list->next; task != list; task = task->next) count += task->has_ref;
  return count;
}

bool steering_is_alive(const Runtime *rt) {
  const Parked *parked = &loop_state(rt)->steering.parked;
  lua_Integer count = timer_state(rt)->referenced_total - count_real_references(timer_state(rt));
  return count > count_referenced(&parked->tasks) + count_referenced(&parked->overdue);
}

static double sum_delays(const Heap *heap, int index, double now) {
  if (index >= heap->size || heap->entries[index].deadline > now) return 0;
  double sum = sum_delays(heap, 2 * index + 1, now) + sum_delays(heap, 2 * index + 2, now);
  for (const Task *timer = heap->entries[index].task; timer != NULL && timer->deadline <= now;
       timer = timer->next) {
    sum += timer->delay;
  }
  return sum;
}

double steering_sum_due_delays(const Runtime *rt) {
  return sum_delays(&timer_state(rt)->program_clock.heap, 0,
                    timer_state(rt)->program_clock.virtual_now);
}

static double first_deadline_in(const Heap *heap, uint64_t serial) {
  double first = HUGE_VAL;
  for (int index = 0; index < heap->size; index++) {
    for (const Task *timer = heap->entries[index].task; timer != NULL; timer = timer->next) {
      if (timer->kind == TASK_ALARM) {
        const Clock *clock = (const Clock *)timer;
        first =
            fmin(first, subclock_time_in_parent(clock, first_deadline_in(&clock->heap, serial)));
      } else if (timer->serial <= serial) {
        first = fmin(first, timer->deadline);
      }
    }
  }
  return first;
}

double steering_first_deadline(const Runtime *rt, uint64_t serial) {
  return first_deadline_in(&timer_state(rt)->program_clock.heap, serial);
}
