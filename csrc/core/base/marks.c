#include "marks.h"

#include <string.h>

#define FIRST_BUCKETS 256

static void *new_zeroed(const Marks *marks, size_t size) {
  void *block = marks->allocate(marks->allocator_data, NULL, 0, size);
  return block != NULL ? memset(block, 0, size) : NULL;
}

static void free_buckets(const Marks *marks) {
  size_t size = (marks->bucket_mask + 1) * sizeof(Span *);
  marks->allocate(marks->allocator_data, marks->buckets, size, 0);
}

static void link_span(Marks *marks, Span *span) {
  Span **bucket = &marks->buckets[span_bucket(marks, span->number)];
  span->next_in_bucket = *bucket;
  *bucket = span;
}

static void remove_span(Marks *marks, Span **link) {
  Span *span = *link;
  *link = span->next_in_bucket;
  marks->span_count--;
  marks->allocate(marks->allocator_data, span, sizeof *span, 0);
}

/* If memory is short, the buckets just stay longer. */
static void double_buckets(Marks *marks) {
  Marks old = *marks;
  Span **buckets = new_zeroed(marks, 2 * (old.bucket_mask + 1) * sizeof(Span *));
  if (buckets == NULL) return;
  marks->buckets = buckets;
  marks->bucket_mask = 2 * old.bucket_mask + 1;
  for (size_t bucket = 0; bucket <= old.bucket_mask; bucket++) {
    for (Span *span = old.buckets[bucket], *next; span != NULL; span = next) {
      next = span->next_in_bucket;
      link_span(marks, span);
    }
  }
  free_buckets(&old);
}

bool marks_open(Marks *marks, lua_Alloc allocator, void *allocator_data) {
  *marks = (Marks){
      .bucket_mask = FIRST_BUCKETS - 1, .allocate = allocator, .allocator_data = allocator_data};
  marks->buckets = new_zeroed(marks, FIRST_BUCKETS * sizeof(Span *));
  return marks->buckets != NULL;
}

void marks_close(Marks *marks) {
  for (size_t bucket = 0; bucket <= marks->bucket_mask; bucket++) {
    while (marks->buckets[bucket] != NULL) remove_span(marks, &marks->buckets[bucket]);
  }
  free_buckets(marks);
}

Mark *marks_add(Marks *marks, const void *block) {
  Mark *mark = marks_find(marks, block);
  if (mark != NULL) return mark;
  Span *span = new_zeroed(marks, sizeof *span);
  if (span == NULL) return NULL;
  span->number = (uintptr_t)block / SPAN_BYTES;
  link_span(marks, span);
  if (++marks->span_count > marks->bucket_mask / 2) double_buckets(marks);
  return marks_find(marks, block);
}

/* Gives whether any mark is left. Most of a span is often empty, so it skips in large steps. */
static bool visit_span(Span *span, MarkVisitor visitor, void *data) {
  enum { STEP = 8 };
  static const Mark NONE[STEP] = {0};
  bool has_marks = false;
  for (size_t first = 0; first < SPAN_GRAINS; first += STEP) {
    if (memcmp(&span->marks[first], NONE, sizeof NONE) == 0) continue;
    for (size_t i = first; i < first + STEP; i++) {
      if (span->marks[i] == 0) continue;
      span->marks[i] = visitor(data, span->marks[i]);
      has_marks |= span->marks[i] != 0;
    }
  }
  return has_marks;
}

void marks_visit(Marks *marks, MarkVisitor visitor, void *data) {
  for (size_t bucket = 0; bucket <= marks->bucket_mask; bucket++) {
    for (Span **link = &marks->buckets[bucket]; *link != NULL;) {
      if (visit_span(*link, visitor, data))
        link = &(*link)->next_in_bucket;
      else
        remove_span(marks, link);
    }
  }
}
