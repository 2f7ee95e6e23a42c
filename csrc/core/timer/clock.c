#include "clock.h"

#include <math.h>
#include <string.h>

#include "../base/ledger.h"

bool clock_push_new_heap(lua_State *L, Clock *clock) {
  Heap *heap = &clock->heap;
  int capacity = 2 * clock->timer_count + 8;
  const Runtime *rt = runtime_find(L);
  AccountId payer = ledger_suspend(rt);
  HeapEntry *entries = lua_newuserdatauv(L, (size_t)capacity * sizeof *entries, 0);
  ledger_resume(rt, payer);
  if (capacity <= clock->timer_count) {
    lua_pop(L, 1);
    return false;
  }
  if (heap->size > 0) memcpy(entries, heap->entries, (size_t)heap->size * sizeof *entries);
  heap->entries = entries;
  heap->capacity = capacity;
  return true;
}

/* The registry keeps the memory, under the heap's address. Its key is made first, which may fail.
 */
void clock_resize_heap(lua_State *L, Clock *clock) {
  if (clock->heap.capacity == 0) {
    lua_pushboolean(L, false);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &clock->heap);
  }
  if (clock_push_new_heap(L, clock)) lua_rawsetp(L, LUA_REGISTRYINDEX, &clock->heap);
}

void clock_collect_due(Runtime *rt, TaskKind kind, double now, Task *list) {
  Timers *timers = edit_timer_state(rt);
  Clock *clock = is_real_kind(kind) ? &timers->real_clock : &timers->program_clock;
  for (Task *timer; (timer = heap_first(&clock->heap)) != NULL && timer->deadline <= now;) {
    heap_remove(&clock->heap, timer);
    list_append(list, timer);
  }
}

void clock_set_virtual(Runtime *rt, bool is_virtual) {
  Timers *timers = edit_timer_state(rt);
  Clock *clock = &timers->program_clock;
  double now = clock_now(clock);
  if (is_virtual)
    clock->virtual_now = timers->frame_origin = ceil(now);
  else
    clock->origin = system_clock() - now;
  clock->is_virtual = is_virtual;
}

void clock_restart(Runtime *rt, double now) {
  clock_end_frame(rt);
  clock_jump(rt, now);
  edit_timer_state(rt)->frame_origin = now;
}

/* Asked from inside a frame, it is the very next one, however long that frame has taken. */
void clock_request_frame(Timers *timers) {
  if (timers->is_in_frame) {
    timers->frame_due += timers->frame_due <= timers->frame_time ? timers->frame_ms : 0;
    return;
  }
  double now = clock_now(&timers->program_clock);
  double passed = floor((now - timers->frame_origin) / timers->frame_ms);
  timers->frame_due = timers->frame_origin + (passed + 1) * timers->frame_ms;
  if (timers->frame_due <= now) timers->frame_due += timers->frame_ms;
}

void clock_begin_frame(Runtime *rt, double now) {
  Timers *timers = edit_timer_state(rt);
  double missed = floor((now - timers->frame_due) / timers->frame_ms);
  timers->dropped_frames += (lua_Integer)fmin(missed, INT32_MAX);
  timers->frame_due = fmin(timers->frame_due + missed * timers->frame_ms, now);
  timers->frame_time = now;
  timers->frame_count++;
  timers->is_in_frame = true;
}
