#include "parking.h"

#include "clock.h"

void tasks_park(Runtime *rt, Parked *parked) {
  Timers *timers = edit_timer_state(rt);
  *parked = (Parked){.was_virtual = timers->program_clock.is_virtual,
                     .virtual_now = timers->program_clock.virtual_now,
                     .frame_origin = timers->frame_origin,
                     .frame_due = timers->frame_due};
  list_init(&parked->tasks);
  clock_collect_due(rt, TASK_TIMEOUT, HUGE_VAL, &parked->tasks);
  list_move(&timers->completions, &parked->tasks);
  list_move(&timers->immediates, &parked->tasks);
  list_move(&timers->frames, &parked->tasks);
  timers->program_clock.is_virtual = true;
}

void tasks_unpark(Runtime *rt, Parked *parked) {
  Timers *timers = edit_timer_state(rt);
  while (!list_is_empty(&parked->tasks)) {
    Task *task = parked->tasks.next;
    list_remove(task);
    if (task->clock != NULL)
      heap_insert(&task->clock->heap, task);
    else
      list_append(list_of(timers, task->kind), task);
  }
  timers->program_clock.is_virtual = parked->was_virtual;
  timers->program_clock.virtual_now = parked->virtual_now;
  timers->frame_origin = parked->frame_origin;
  timers->frame_due = parked->frame_due;
}
