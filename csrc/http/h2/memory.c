/*
 * nghttp2's allocator. If its queue of streams cannot grow, version 1.52 frees a frame that a
 * stream still points to, and frees that again with the session. So the first block that it frees
 * after a failed `realloc` is kept until the session has gone.
 */
#include "session.h"

static void *allocate(size_t size, void *data) {
  (void)data;
  return malloc(size);
}

static void *allocate_zeros(size_t count, size_t size, void *data) {
  (void)data;
  return calloc(count, size);
}

static void *reallocate(void *block, size_t size, void *data) {
  void *moved = realloc(block, size);
  ((Session *)data)->has_failed_to_grow |= moved == NULL;
  return moved;
}

static void release(void *block, void *data) {
  Session *session = data;
  if (session->has_failed_to_grow && session->kept_block == NULL)
    session->kept_block = block;
  else if (block != session->kept_block)
    free(block);
}

nghttp2_mem make_allocator(Session *session) {
  return (nghttp2_mem){session, allocate, release, allocate_zeros, reallocate};
}
