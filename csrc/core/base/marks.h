/*
 * Sixteen bits for any block of memory, kept beside the heap and found from the block's address. A
 * header in each block would be simpler, but blocks that are older than the marks would have none,
 * and a host's allocator would see sizes that Lua has not asked for.
 *
 * Addresses are cut into grains. No two blocks of at least a grain's size can begin in the same
 * one, however they are aligned, so each grain has one mark. Only the spans of addresses in which
 * some block has been marked take memory, which is an eighth of their size.
 */
#ifndef MICROTASK_MARKS_H
#define MICROTASK_MARKS_H

#include "prelude.h"

#define GRAIN_BYTES 16
#define SPAN_GRAINS 1024
#define SPAN_BYTES ((uintptr_t)GRAIN_BYTES * SPAN_GRAINS)

/* 0 is no mark. */
typedef uint16_t Mark;

typedef struct Span Span;
struct Span {
  uintptr_t number; /* its first address, divided by its size */
  Span *next_in_bucket;
  Mark marks[SPAN_GRAINS];
};

typedef struct Marks {
  Span **buckets;
  size_t bucket_mask, span_count;
  lua_Alloc allocate; /* where its own memory comes from */
  void *allocator_data;
} Marks;

/* Gives false if memory is short. */
INTERNAL bool marks_open(Marks *marks, lua_Alloc allocator, void *allocator_data);

INTERNAL void marks_close(Marks *marks);

/* As `marks_find`, but it makes room for the mark. Gives NULL only if memory is short. */
INTERNAL Mark *marks_add(Marks *marks, const void *block);

/* Replaces each mark with what the visitor gives for it, and frees the spans that have none. */
typedef Mark (*MarkVisitor)(void *data, Mark mark);
INTERNAL void marks_visit(Marks *marks, MarkVisitor visitor, void *data);

/* Arenas lie at round addresses, so the higher bits must have a say too. */
HOT size_t span_bucket(const Marks *marks, uintptr_t number) {
  return (number + (number >> 12)) & marks->bucket_mask;
}

/* The place of a block's mark, or NULL if no block near it has one. */
HOT Mark *marks_find(const Marks *marks, const void *block) {
  uintptr_t number = (uintptr_t)block / SPAN_BYTES;
  Span *span = marks->buckets[span_bucket(marks, number)];
  while (span != NULL && UNLIKELY(span->number != number)) span = span->next_in_bucket;
  return span == NULL ? NULL : &span->marks[(uintptr_t)block % SPAN_BYTES / GRAIN_BYTES];
}

#endif
