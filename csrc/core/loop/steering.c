#include "steering.h"

#include <math.h>

#include "../timer/clock.h"
#include "../timer/heap.h"
#include "../timer/task.h"
#include "interrupt.h"
#include "turn.h"

static void move_each(Task *from, Task *to) {
  while (!list_is_empty(from)) {
    Task *task = from->next;
    list_remove(task);
    list_append(to, task);
  }
}

/* A parked task is in a list like any other, so it can still be cancelled. */
void steering_begin(Runtime *rt) {
  Timers *timers = rt->timers;
  Steering *steering = &rt->loop->steering;
  *steering = (Steering){.is_on = true,
                         .was_virtual = timers->program_clock.is_virtual,
                         .virtual_now = timers->program_clock.virtual_now,
                         .frame_origin = timers->frame_origin,
                         .frame_due = timers->frame_due,
                         .expecting_inboxes = timers->expecting_inboxes};
  list_init(&steering->parked);
  clock_collect_due(&timers->program_clock, HUGE_VAL, &steering->parked);
  move_each(&timers->completions, &steering->parked);
  move_each(&timers->immediates, &steering->parked);
  move_each(&timers->frames, &steering->parked);
  timers->program_clock.is_virtual = true;
}

void steering_end(Runtime *rt) {
  Timers *timers = rt->timers;
  Steering *steering = &rt->loop->steering;
  while (!list_is_empty(&steering->parked)) {
    Task *task = steering->parked.next;
    list_remove(task);
    switch (task->kind) {
    case TASK_COMPLETION: list_append(&timers->completions, task); break;
    case TASK_IMMEDIATE: list_append(&timers->immediates, task); break;
    case TASK_FRAME: list_append(&timers->frames, task); break;
    default: heap_insert(&task->clock->heap, task);
    }
  }
  timers->program_clock.is_virtual = steering->was_virtual;
  timers->program_clock.virtual_now = steering->virtual_now;
  timers->frame_origin = steering->frame_origin;
  timers->frame_due = steering->frame_due;
  rt->loop->task_start = program_now(rt);
  steering->is_on = rt->top_level_woken = false;
}

/* [-0, +0, m] */
static void drop(lua_State *L, Runtime *rt, const Task *task) {
  task_push(L, rt, task);
  task_cancel(L, rt, lua_gettop(L));
  lua_pop(L, 1);
}

void steering_restart(lua_State *L, Runtime *rt, double now) {
  Timers *timers = rt->timers;
  const Task *lists[] = {&timers->batch, &timers->ticks, &timers->immediates, &timers->frames};
  reserve_stack(L, 0);
  for (const Task *timer; (timer = heap_first(&timers->program_clock.heap)) != NULL;)
    drop(L, rt, timer);
  for (size_t i = 0; i < sizeof lists / sizeof(Task *); i++) {
    while (!list_is_empty(lists[i])) drop(L, rt, lists[i]->next);
  }
  rt->loop->phase = PHASE_NONE;
  rt->loop->steering.real_references = count_real_references(timers);
  rt->loop->steering.tick_count = 0;
  rt->loop->is_timing = timers->is_in_frame = false;
  rt->loop->task_start = timers->program_clock.virtual_now = timers->frame_origin = now;
}

void steering_advance(lua_State *L, Runtime *rt) {
  interrupt_check(L, rt);
  rt->loop->steering.tick_count = 0;
  do {
    turn_begin_phase(L, rt);
  } while (rt->loop->phase != PHASE_IO && list_is_empty(&rt->timers->batch));
}

double steering_next_due(const Runtime *rt) {
  const Timers *timers = rt->timers;
  if (!list_is_empty(&timers->immediates) || !list_is_empty(&timers->completions)) return -HUGE_VAL;
  double due = clock_next_due(&timers->program_clock);
  return list_is_empty(&timers->frames) ? due : fmin(due, timers->frame_due);
}

bool steering_is_alive(const Runtime *rt) {
  const Task *parked = &rt->loop->steering.parked;
  lua_Integer count = rt->timers->referenced_total - count_real_references(rt->timers);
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
  return sum_delays(&rt->timers->program_clock.heap, 0, rt->timers->program_clock.virtual_now);
}

double steering_first_deadline(const Runtime *rt, uint64_t serial) {
  const Heap *heap = &rt->timers->program_clock.heap;
  double first = HUGE_VAL;
  for (int index = 0; index < heap->size; index++) {
    for (const Task *timer = heap->entries[index].task; timer != NULL; timer = timer->next) {
      if (timer->serial <= serial) first = fmin(first, timer->deadline);
    }
  }
  return first;
}
