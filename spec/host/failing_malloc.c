/*
 * Preloaded in front of `malloc`, and then loaded by Lua for two functions. `start(library, nth)`
 * makes the nth allocation of that library fail, or of Lua if `library` is nil. `stop()` says
 * whether that came about. Other threads and other libraries are left alone.
 */
#define _GNU_SOURCE

#include <dlfcn.h>
#include <errno.h>
#include <lauxlib.h>
#include <link.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define CALLER ((uintptr_t)__builtin_return_address(0))

typedef struct Target {
  const char *name;
  uintptr_t inside;   /* an address in its code, if it has no name */
  uintptr_t from, to; /* of its code */
  lua_Integer countdown;
  int failures_left;
} Target;

static _Thread_local Target target __attribute__((tls_model("initial-exec")));

static bool must_fail(uintptr_t caller) {
  if (target.failures_left == 0 || caller < target.from || caller >= target.to) return false;
  if (--target.countdown > 0) return false;
  target.failures_left--;
  errno = ENOMEM;
  return true;
}

void *malloc(size_t size) {
  static void *(*real)(size_t);
  if (real == NULL) *(void **)&real = dlsym(RTLD_NEXT, "malloc");
  return must_fail(CALLER) ? NULL : real(size);
}

void *calloc(size_t nmemb, size_t size) {
  static void *(*real)(size_t, size_t);
  if (real == NULL) *(void **)&real = dlsym(RTLD_NEXT, "calloc");
  return must_fail(CALLER) ? NULL : real(nmemb, size);
}

void *realloc(void *ptr, size_t size) {
  static void *(*real)(void *, size_t);
  if (real == NULL) *(void **)&real = dlsym(RTLD_NEXT, "realloc");
  return must_fail(CALLER) ? NULL : real(ptr, size);
}

char *strdup(const char *s) {
  char *copy = must_fail(CALLER) ? NULL : malloc(strlen(s) + 1);
  return copy != NULL ? memcpy(copy, s, strlen(s) + 1) : NULL;
}

static int find_code(struct dl_phdr_info *library, size_t size, void *data) {
  (void)size, (void)data;
  for (int i = 0; i < library->dlpi_phnum; i++) {
    if (library->dlpi_phdr[i].p_type != PT_LOAD || !(library->dlpi_phdr[i].p_flags & PF_X))
      continue;
    target.from = library->dlpi_addr + library->dlpi_phdr[i].p_vaddr;
    target.to = target.from + library->dlpi_phdr[i].p_memsz;
    if (target.name != NULL) return strstr(library->dlpi_name, target.name) != NULL;
    if (target.from <= target.inside && target.inside < target.to) return true;
  }
  return false;
}

/* Lua collects its garbage and tries once more, so it must be refused twice. */
int failing_malloc_start(lua_State *L) {
  target = (Target){.name = luaL_optstring(L, 1, NULL), .inside = CALLER};
  target.countdown = luaL_checkinteger(L, 2);
  luaL_argcheck(L, dl_iterate_phdr(find_code, NULL), 1, "no such library is loaded");
  target.failures_left = target.name != NULL ? 1 : 2;
  return 0;
}

int failing_malloc_stop(lua_State *L) {
  target.failures_left = 0;
  lua_pushboolean(L, target.countdown <= 0);
  return 1;
}
