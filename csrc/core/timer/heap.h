/* The waiting timers, in the order of their deadlines and then of their creation. */
#ifndef MICROTASK_HEAP_H
#define MICROTASK_HEAP_H

#include "state.h"

/* There must be room for one more entry. */
INTERNAL void heap_insert(Heap *heap, Task *timer);

INTERNAL void heap_remove(Heap *heap, Task *timer);

static inline Task *heap_first(const Heap *heap) {
  return heap->size > 0 ? heap->entries[0].task : NULL;
}

#endif
