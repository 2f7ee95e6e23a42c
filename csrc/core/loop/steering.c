#include "steering.h"

#include <math.h>

#include "../timer/clock.h"
#include "../timer/heap.h"
#include "../timer/task.h"
#include "backlog.h"
#include "interrupt.h"
#include "turn.h"

void steering_begin(Runtime *rt) {
  edit_loop_state(rt)->steering =
      (Steering){.is_on = true, .expecting_inboxes = sync_state(rt)->expecting_inboxes};
  tasks_park(rt, &edit_loop_state(rt)->steering.parked);
  backlogs_give_up(rt, &edit_loop_state(rt)->steering.parked.tasks);
}

void steering_end(Runtime *rt) {
  tasks_unpark(rt, &edit_loop_state(rt)->steering.parked);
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

void steering_restart(lua_State *L, Runtime *rt, double now) {
  Loop *loop = edit_loop_state(rt);
  const Timers *timers = timer_state(rt);
  const Task *lists[] = {&loop->batch, &timers->ticks, &timers->immediates, &timers->frames};
  reserve_stack(L, 0);
  for (const Task *timer; (timer = heap_first(&timers->program_clock.heap)) != NULL;)
    drop(L, rt, timer);
  for (size_t i = 0; i < sizeof lists / sizeof(Task *); i++) {
    while (!list_is_empty(lists[i])) drop(L, rt, lists[i]->next);
  }
  loop->phase = PHASE_NONE;
  loop->steering.real_references = count_real_references(timers);
  loop->steering.tick_count = 0;
  loop->is_timing = false;
  loop->task_start = now;
  clock_restart(rt, now);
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
  if (!list_is_empty(&timers->immediates) || !list_is_empty(&timers->completions)) return -HUGE_VAL;
  double due = clock_next_due(&timers->program_clock);
  return list_is_empty(&timers->frames) ? due : fmin(due, timers->frame_due);
}

bool steering_is_alive(const Runtime *rt) {
  const Task *parked = &loop_state(rt)->steering.parked.tasks;
  lua_Integer count = timer_state(rt)->referenced_total - count_real_references(timer_state(rt));
  for (const Task *task = parked->next; task != parked; task = task->next) count -= task->has_ref;
  return count > 0;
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

double steering_first_deadline(const Runtime *rt, uint64_t serial) {
  const Heap *heap = &timer_state(rt)->program_clock.heap;
  double first = HUGE_VAL;
  for (int index = 0; index < heap->size; index++) {
    for (const Task *timer = heap->entries[index].task; timer != NULL; timer = timer->next) {
      if (timer->serial <= serial) first = fmin(first, timer->deadline);
    }
  }
  return first;
}
