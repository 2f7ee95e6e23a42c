/* The memory that the allocator cuts into blocks: pages, in arenas that the system has mapped. */
#ifndef MICROTASK_PAGES_H
#define MICROTASK_PAGES_H

#include "../system/compiler.h"

#define PAGE_BYTES ((size_t)16 * 1024)
#define ARENA_BYTES ((size_t)2 * 1024 * 1024)
#define ARENA_PAGES (ARENA_BYTES / PAGE_BYTES)
#define ARENA_BUCKETS 512

typedef struct FreeBlock FreeBlock;
struct FreeBlock {
  FreeBlock *next;
};

/* Pages are kept in circular lists, whose heads are pages that have no memory. */
typedef struct Page Page;
struct Page {
  FreeBlock *free;
  Page *next, *previous; /* `next` is NULL while it is in no list */
  uint16_t block_size;   /* or 0 if the page is not in use */
  uint16_t used_blocks;
  uint16_t cut_bytes; /* how much of it has been cut into blocks so far */
};

/* It is aligned to its size. This header has the memory of the first page to itself. */
typedef struct Arena Arena;
struct Arena {
  Page pages[ARENA_PAGES];
  Arena *next_in_bucket;
  size_t used_pages;
};

typedef struct PageStore {
  Page unused; /* the latest first, since their memory is the likeliest to be resident */
  Arena *buckets[ARENA_BUCKETS];
} PageStore;

HOT Arena *arena_around(const void *address) {
  return (Arena *)((char *)address - (uintptr_t)address % ARENA_BYTES);
}

HOT size_t arena_bucket(const Arena *arena) {
  return (uintptr_t)arena / ARENA_BYTES % ARENA_BUCKETS;
}

/* Gives NULL for a block that is some other allocator's. */
HOT Page *pages_find(const PageStore *store, const void *block) {
  Arena *arena = arena_around(block);
  const Arena *known = store->buckets[arena_bucket(arena)];
  while (UNLIKELY(known != arena) && known != NULL) known = known->next_in_bucket;
  return known == NULL ? NULL : &arena->pages[(uintptr_t)block % ARENA_BYTES / PAGE_BYTES];
}

static inline char *page_memory(const Page *page) {
  Arena *arena = arena_around(page);
  return (char *)arena + (size_t)(page - arena->pages) * PAGE_BYTES;
}

static inline void page_start_list(Page *head) {
  head->next = head->previous = head;
}

static inline void page_link_after(Page *place, Page *page) {
  page->previous = place;
  page->next = place->next;
  place->next->previous = page;
  place->next = page;
}

static inline void page_unlink(Page *page) {
  page->previous->next = page->next;
  /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a page is unlinked only once */
  page->next->previous = page->previous;
  page->next = NULL;
}

/* Gives an empty page that is in no list, or NULL if the system has no more memory. */
INTERNAL Page *pages_take(PageStore *store, size_t block_size);

/* Takes back a page that is empty, and in no list. Its memory stays resident. */
INTERNAL void pages_put_back(PageStore *store, Page *page);

/* Gives the system the memory of every page that is not in use. */
INTERNAL void pages_release_unused(PageStore *store);

INTERNAL void pages_release_all(PageStore *store);

#endif
