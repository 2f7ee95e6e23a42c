/*
 * allocation SCRIPT FIRST STRIDE [work]: runs a script again and again, and fails allocation FIRST,
 * then FIRST + STRIDE, and so on until a run gets through. The script returns two functions: the
 * work, and a check that the state still works afterwards. With `work`, opening the library is
 * spared.
 */
#include "host.h"

#include <limits.h>

typedef struct Heap {
  long countdown; /* allocations until the first failure */
  long failures;  /* how many then fail */
  bool has_failed;
  size_t bytes;
} Heap;

static void *allocate(void *data, void *block, size_t old_size, size_t size) {
  Heap *heap = data;
  if (block == NULL) old_size = 0;
  if (size > old_size && heap->failures > 0 && heap->countdown-- <= 0) {
    heap->failures--;
    heap->has_failed = true;
    return NULL;
  }
  heap->bytes += size - old_size;
  if (size > 0) return realloc(block, size);
  free(block);
  return NULL;
}

static int open_library(lua_State *L) {
  mt_open(L);
  return 0;
}

/* Lua collects and tries again after a failure, so it takes two for an allocation to fail. */
static bool run_with_failures(const char *script, bool is_opening, long first, long failures) {
  Heap heap = {.countdown = first};
  lua_State *L = new_state(allocate, &heap);
  luaL_openlibs(L);
  if (is_opening) {
    heap.failures = failures;
    lua_pushcfunction(L, open_library);
    lua_pcall(L, 0, 0, 0);
    heap.failures = 0;
  }
  mt_open(L);
  if (luaL_dofile(L, script)) check(false, lua_tostring(L, -1), script, 0);
  lua_insert(L, -2);
  heap.failures = is_opening ? 0 : failures;
  int status = lua_pcall(L, 0, 0, 0);
  heap.failures = 0;
  if (status != LUA_OK) {
    check(heap.has_failed && !is_opening, luaL_tolstring(L, -1, NULL), script, (int)first);
    lua_pop(L, 2);
  }
  if (lua_pcall(L, 0, 0, 0)) check(false, luaL_tolstring(L, -1, NULL), "allocation", (int)first);
  lua_close(L);
  CHECK(heap.bytes == 0);
  return heap.has_failed;
}

int main(int argc, char **argv) {
  CHECK(argc >= 4);
  long runs = 0;
  for (int mode = 0; mode < (argc > 4 ? 2 : 4); mode++) {
    long first = strtol(argv[2], NULL, 10);
    while (run_with_failures(argv[1], mode / 2, first, mode % 2 ? LONG_MAX : 2)) {
      first += strtol(argv[3], NULL, 10);
      runs++;
    }
  }
  printf("%ld\n", runs);
  return EXIT_SUCCESS;
}
