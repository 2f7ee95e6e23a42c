/*
 * Programs set many timers with few different delays, and those with one delay are made in the
 * order that they fire. So timers are linked into sorted runs, and only the first of each run is in
 * the binary heap. `tails` remembers, for each delay, where the next timer will probably belong.
 */
#include "heap.h"

#include <string.h>

static bool precedes(HeapEntry a, HeapEntry b) {
  return a.deadline < b.deadline || (a.deadline == b.deadline && a.task->serial < b.task->serial);
}

static HeapEntry entry_of(Task *timer) {
  return (HeapEntry){timer->deadline, timer};
}

static Task **tail_for(Heap *heap, const Task *timer) {
  uint64_t bits = 0;
  memcpy(&bits, &timer->delay, sizeof bits);
  return &heap->tails[((bits >> 32) * UINT64_C(0x9E3779B97F4A7C15)) >> 58];
}
static_assert(HEAP_TAILS == 1 << (64 - 58), "the hash must cover the table");

static void put(Heap *heap, int index, HeapEntry entry) {
  heap->entries[index] = entry;
  entry.task->heap_index = index;
}

/* Fills the hole at `index` with an entry, which then rises or sinks to its place. */
static void fill_hole(Heap *heap, int index, HeapEntry entry) {
  while (index > 0 && precedes(entry, heap->entries[(index - 1) / 2])) {
    put(heap, index, heap->entries[(index - 1) / 2]);
    index = (index - 1) / 2;
  }
  for (int child; (child = 2 * index + 1) < heap->size; index = child) {
    if (child + 1 < heap->size && precedes(heap->entries[child + 1], heap->entries[child])) child++;
    if (!precedes(heap->entries[child], entry)) break;
    put(heap, index, heap->entries[child]);
  }
  put(heap, index, entry);
}

void heap_insert(Heap *heap, Task *timer) {
  Task **tail = tail_for(heap, timer);
  timer->state = TASK_IN_HEAP;
  timer->next = timer->previous = NULL;
  if (*tail != NULL && precedes(entry_of(*tail), entry_of(timer))) {
    timer->previous = *tail;
    (*tail)->next = timer;
  } else {
    INVARIANT(heap->size < heap->capacity);
    fill_hole(heap, heap->size++, entry_of(timer));
  }
  *tail = timer;
}

void heap_remove(Heap *heap, Task *timer) {
  if (timer->next != NULL) {
    timer->next->previous = timer->previous;
    task_prefetch(timer->next->next);
  } else {
    Task **tail = tail_for(heap, timer);
    if (*tail == timer) *tail = timer->previous;
  }
  if (timer->previous != NULL)
    timer->previous->next = timer->next;
  else if (timer->next != NULL)
    fill_hole(heap, timer->heap_index, entry_of(timer->next));
  else if (timer->heap_index < --heap->size)
    fill_hole(heap, timer->heap_index, heap->entries[heap->size]);
}
