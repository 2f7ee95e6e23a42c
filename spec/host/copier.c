/*
 * Fails each allocation of the workers' copier in turn: Lua's, and its own, which the linker sends
 * here. Prints how many there were.
 */
#include "host.h"

static long countdown = -1;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker chooses these names. */
void *__real_malloc(size_t size);
void *__real_realloc(void *block, size_t size);

static bool must_fail(void) {
  if (countdown > 0) countdown--;
  return countdown == 0;
}

void *__wrap_malloc(size_t size) {
  return must_fail() ? NULL : __real_malloc(size);
}

void *__wrap_realloc(void *block, size_t size) {
  return must_fail() ? NULL : __real_realloc(block, size);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

static void *allocate(void *data, void *block, size_t old_size, size_t size) {
  (void)data;
  if (size > (block != NULL ? old_size : 0)) return __wrap_realloc(block, size);
  if (size > 0) return __real_realloc(block, size);
  free(block);
  return NULL;
}

static const char SCRIPT[] =
    "local threads, long = require 'microtask.worker.threads', ('x'):rep(300)\n"
    "local value = { long, long, 1.5, reason = require('microtask').newError('E', 'm') }\n"
    "for _ = 1, 60 do value = { value, value, [long] = true } end\n"
    "local bad = { { a = { print } } }\n"
    "return function()\n"
    "  local copy, text = threads.unpack(threads.pack(value, long))\n"
    "  assert(text == long and copy[1] == copy[2] and copy[long])\n"
    "  assert(#select(3, threads.pack(bad)) == 4)\n"
    "end";

int main(void) {
  long first = 1;
  for (int status = LUA_ERRMEM; status != LUA_OK; first++) {
    lua_State *L = new_state(allocate, NULL);
    luaL_openlibs(L);
    mt_open(L);
    CHECK(luaL_dostring(L, SCRIPT) == LUA_OK);
    lua_pushvalue(L, -1);
    countdown = first;
    status = lua_pcall(L, 0, 0, 0);
    countdown = -1;
    if (status != LUA_OK) {
      CHECK(has_text(L, -1, "not enough memory") || has_text(L, -1, "stack overflow"));
      lua_pop(L, 1);
    }
    CHECK(lua_pcall(L, 0, 0, 0) == LUA_OK);
    lua_close(L);
  }
  printf("%ld\n", first);
  return EXIT_SUCCESS;
}
