#include "allocator.h"

#include <string.h>

#include "../system/system.h"
#include "pages.h"

/* Small blocks come in steps of the alignment that `malloc` gives. A new stack is one of them. */
#define SIZE_STEP 16
#define MAX_SMALL_SIZE 1024
#define SIZE_CLASSES (MAX_SMALL_SIZE / SIZE_STEP)

/* A page is cut up bit by bit, so that a size which is rare touches little memory. */
#define BYTES_CUT_AT_ONCE 4096

/* So much may always stay resident, beyond what is in use. */
#define MIN_SPARE_BYTES ((ptrdiff_t)16 * 1024 * 1024)

typedef struct Allocator {
  Page with_room[SIZE_CLASSES]; /* blocks come from the first page of each list */
  PageStore store;
  lua_Alloc inner;
  void *inner_data;
  const lua_State *main_thread;
  ptrdiff_t held_bytes, peak_bytes; /* in pages and large blocks; the peak since the last release */
} Allocator;

HOT size_t size_class(size_t size) {
  return (size - 1) / SIZE_STEP;
}

static void release_spare_memory(Allocator *self) {
  self->peak_bytes = self->held_bytes;
  pages_release_unused(&self->store);
  system_trim_malloc();
}

/*
 * The collector lets a heap double between two cycles, and that much would be needed again at once.
 * A deeper fall means that a peak is over.
 */
static void count_held_bytes(Allocator *self, ptrdiff_t change) {
  self->held_bytes += change;
  if (self->held_bytes > self->peak_bytes) self->peak_bytes = self->held_bytes;
  if ((self->peak_bytes - MIN_SPARE_BYTES) / 5 * 2 > self->held_bytes) release_spare_memory(self);
}

/* Gives whether the page had room for any more blocks. */
static bool cut_blocks(Page *page) {
  size_t size = page->block_size;
  size_t room = PAGE_BYTES - page->cut_bytes;
  size_t count = (room < BYTES_CUT_AT_ONCE ? room : BYTES_CUT_AT_ONCE) / size;
  FreeBlock **link = &page->free;
  char *next = page_memory(page) + page->cut_bytes;
  for (size_t i = 0; i < count; i++, next += size) {
    *link = (FreeBlock *)next;
    link = &(*link)->next;
  }
  *link = NULL;
  page->cut_bytes += (uint16_t)(count * size);
  return count > 0;
}

/* Gives the first page of a size's list, once that has a free block. Full pages leave the list. */
NOT_INLINED static Page *find_room(Allocator *self, size_t index) {
  Page *head = &self->with_room[index];
  for (Page *page; (page = head->next) != head; page_unlink(page)) {
    if (page->free != NULL || cut_blocks(page)) return page;
  }
  Page *page = pages_take(&self->store, (index + 1) * SIZE_STEP);
  if (page == NULL) return NULL;
  page_link_after(head, page);
  cut_blocks(page);
  count_held_bytes(self, PAGE_BYTES);
  return page;
}

/* A free block has lain untouched since the last sweep, so the next one is fetched ahead. */
HOT void *take_block(Page *page) {
  FreeBlock *block = page->free;
  page->free = block->next; /* NOLINT(clang-analyzer-core.NullDereference): a new page has room */
  PREFETCH(page->free);
  page->used_blocks++;
  return block;
}

/* A page that was full or is now empty changes lists. The first stays, as it is needed next. */
NOT_INLINED static void *move_page(Allocator *self, Page *page) {
  Page *head = &self->with_room[size_class(page->block_size)];
  if (page->next == NULL) {
    page_link_after(head->previous, page);
  } else if (page != head->next) {
    page_unlink(page);
    pages_put_back(&self->store, page);
    count_held_bytes(self, -(ptrdiff_t)PAGE_BYTES);
  }
  return NULL;
}

/*
 * Gives NULL, as Lua expects of freeing. Blocks that were made together are mostly neighbours, so
 * the sweep will soon come to those on one side of this one.
 */
HOT void *free_block(Allocator *self, Page *page, void *block) {
  ptrdiff_t stride = (ptrdiff_t)2 * page->block_size;
  PREFETCH((char *)block - stride);
  PREFETCH((char *)block + stride);
  ((FreeBlock *)block)->next = page->free;
  page->free = block;
  return UNLIKELY(--page->used_blocks == 0 || page->next == NULL) ? move_page(self, page) : NULL;
}

/* For large blocks, and for those that the state had before. */
static void *resize_inner(Allocator *self, void *block, size_t old_size, size_t size) {
  void *result = self->inner(self->inner_data, block, old_size, size);
  if (result == NULL && size > 0) {
    /* Under a cap on the process's memory, our empty arenas may be what is in the way. */
    release_spare_memory(self);
    result = self->inner(self->inner_data, block, old_size, size);
  }
  if (size == 0 && is_last_block(self->main_thread, block, old_size)) {
    pages_release_all(&self->store);
    self->inner(self->inner_data, self, sizeof *self, 0);
    system_trim_malloc();
  } else if (result != NULL || size == 0) {
    count_held_bytes(self, (ptrdiff_t)size - (ptrdiff_t)old_size);
  }
  return result;
}

/* When there is no room for another arena, there may still be some for a block. */
static void *new_block(Allocator *self, size_t size) {
  Page *page = size <= MAX_SMALL_SIZE ? find_room(self, size_class(size)) : NULL;
  return page != NULL ? take_block(page) : resize_inner(self, NULL, 0, size);
}

NOT_INLINED static void *allocate_slowly(Allocator *self, void *block, size_t old_size,
                                         size_t size) {
  if (block == NULL) return new_block(self, size);
  Page *page = pages_find(&self->store, block);
  if (page == NULL) return resize_inner(self, block, old_size, size);
  if (size_class(size) == size_class(page->block_size)) return block;
  void *moved = new_block(self, size);
  if (moved == NULL) return NULL;
  memcpy(moved, block, size < old_size ? size : old_size);
  free_block(self, page, block);
  return moved;
}

/* Nearly every call makes or frees a small block, and returns from here. */
static void *allocate(void *data, void *block, size_t old_size, size_t size) {
  Allocator *self = data;
  if (size == 0) {
    if (block == NULL) return NULL;
    Page *page = pages_find(&self->store, block);
    if (page != NULL) return free_block(self, page, block);
  } else if (block == NULL && size <= MAX_SMALL_SIZE) {
    Page *page = self->with_room[size_class(size)].next;
    if (page->free != NULL) return take_block(page);
  }
  return allocate_slowly(self, block, old_size, size);
}

void allocator_install(lua_State *L, const Runtime *rt) {
  void *data = NULL;
  lua_Alloc inner = lua_getallocf(L, &data);
  if (inner == allocate || rt->ledger != NULL || HAS_ADDRESS_SANITIZER) return;
  Allocator *self = inner(data, NULL, 0, sizeof *self);
  if (self == NULL) return;
  *self = (Allocator){.inner = inner, .inner_data = data, .main_thread = rt->main_thread};
  /* The state's earlier blocks are subtracted as they are freed, so they must be counted too. */
  self->held_bytes = (ptrdiff_t)lua_gc(L, LUA_GCCOUNT) * 1024;
  for (size_t index = 0; index < SIZE_CLASSES; index++) page_start_list(&self->with_room[index]);
  page_start_list(&self->store.unused);
  /* A state unloads its C modules before it frees its blocks. */
  static const char IN_THIS_LIBRARY = 0;
  system_keep_loaded(&IN_THIS_LIBRARY);
  lua_setallocf(L, allocate, self);
}
