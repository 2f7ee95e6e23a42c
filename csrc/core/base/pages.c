#include "pages.h"

#include "../system/system.h"

static bool add_arena(PageStore *store) {
  Arena *arena = system_map(ARENA_BYTES);
  if (arena == NULL) return false;
  arena->used_pages = 0;
  arena->next_in_bucket = store->buckets[arena_bucket(arena)];
  store->buckets[arena_bucket(arena)] = arena;
  for (size_t i = ARENA_PAGES - 1; i > 0; i--) {
    arena->pages[i].block_size = 0;
    page_link_after(&store->unused, &arena->pages[i]);
  }
  return true;
}

Page *pages_take(PageStore *store, size_t block_size) {
  if (store->unused.next == &store->unused && !add_arena(store)) return NULL;
  Page *page = store->unused.next;
  page_unlink(page);
  *page = (Page){.block_size = (uint16_t)block_size};
  arena_around(page)->used_pages++;
  return page;
}

void pages_put_back(PageStore *store, Page *page) {
  page->block_size = 0;
  arena_around(page)->used_pages--;
  page_link_after(&store->unused, page);
}

static void discard_unused_pages(Arena *arena) {
  for (size_t first = 1, end = 1; first < ARENA_PAGES; first = ++end) {
    while (end < ARENA_PAGES && arena->pages[end].block_size == 0) end++;
    if (end > first) system_discard(page_memory(&arena->pages[first]), (end - first) * PAGE_BYTES);
  }
}

static void remove_arena(Arena **link) {
  Arena *arena = *link;
  *link = arena->next_in_bucket;
  system_unmap(arena, ARENA_BYTES);
}

void pages_release_unused(PageStore *store) {
  for (size_t bucket = 0; bucket < ARENA_BUCKETS; bucket++) {
    for (Arena **link = &store->buckets[bucket], *arena; (arena = *link) != NULL;) {
      if (arena->used_pages > 0) {
        discard_unused_pages(arena);
        link = &arena->next_in_bucket;
        continue;
      }
      for (size_t i = 1; i < ARENA_PAGES; i++) page_unlink(&arena->pages[i]);
      remove_arena(link);
    }
  }
}

void pages_release_all(PageStore *store) {
  for (size_t bucket = 0; bucket < ARENA_BUCKETS; bucket++) {
    while (store->buckets[bucket] != NULL) remove_arena(&store->buckets[bucket]);
  }
}
