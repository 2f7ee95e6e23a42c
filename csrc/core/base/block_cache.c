#include "block_cache.h"

#define MAX_BLOCK_SIZE 512
#define MAX_CACHED_SIZE ((size_t)1024 * 1024)
#define BLOCK_CACHE_KEY "microtask.blockCache"

typedef struct FreeBlock FreeBlock;
struct FreeBlock {
  FreeBlock *next;
};

/* Each block is the other allocator's, with its exact size, so that can take any of them back. */
typedef struct BlockCache {
  lua_Alloc allocate;
  void *data;
  size_t cached_size;
  FreeBlock *by_size[MAX_BLOCK_SIZE + 1];
} BlockCache;

static void empty_cache(BlockCache *cache) {
  for (size_t size = 0; size <= MAX_BLOCK_SIZE; size++) {
    for (FreeBlock *block; (block = cache->by_size[size]) != NULL;) {
      cache->by_size[size] = block->next;
      cache->allocate(cache->data, block, size, 0);
    }
  }
  cache->cached_size = 0;
}

/* A full cache is emptied, since it may be full of sizes that are no longer wanted. */
static void *allocate_cached(void *data, void *block, size_t old_size, size_t size) {
  BlockCache *cache = data;
  if (block == NULL && size <= MAX_BLOCK_SIZE && cache->by_size[size] != NULL) {
    FreeBlock *found = cache->by_size[size];
    cache->by_size[size] = found->next;
    cache->cached_size -= size;
    return found;
  }
  if (block == NULL || size > 0 || old_size > MAX_BLOCK_SIZE || old_size < sizeof(FreeBlock))
    return block == NULL && size == 0 ? NULL : cache->allocate(cache->data, block, old_size, size);
  if (cache->cached_size >= MAX_CACHED_SIZE) empty_cache(cache);
  ((FreeBlock *)block)->next = cache->by_size[old_size];
  cache->by_size[old_size] = block;
  cache->cached_size += old_size;
  return NULL;
}

/* In Lua 5.5 a long string keeps its allocator, and may be the last thing that a state frees. */
static BlockCache only_cache;

static int remove_cache(lua_State *L) {
  lua_setallocf(L, only_cache.allocate, only_cache.data);
  empty_cache(&only_cache);
  return 0;
}

void block_cache_install(lua_State *L) {
  if (only_cache.allocate != NULL) return;
  lua_newuserdatauv(L, 0, 0);
  lua_createtable(L, 0, 1);
  lua_pushcfunction(L, remove_cache);
  lua_setfield(L, -2, "__gc");
  only_cache.allocate = lua_getallocf(L, &only_cache.data);
  lua_setmetatable(L, -2);
  lua_setfield(L, LUA_REGISTRYINDEX, BLOCK_CACHE_KEY);
  lua_setallocf(L, allocate_cached, &only_cache);
}
