/* libFuzzer's target for the HTTP server. target.lua says what is done with each input. */
#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define COUNTER_COUNT 16384U

/* libFuzzer takes these for coverage, beside what the compiler counts in C. */
__attribute__((section("__libfuzzer_extra_counters"))) static uint8_t counters[COUNTER_COUNT];

static lua_Integer now_ms;

/* Counts the steps from one line of Lua to the next. Asking for the file too would be slow. */
static void count_line(lua_State *L, lua_Debug *where) {
  static unsigned previous;
  (void)L;
  counters[(previous * 499U + (unsigned)where->currentline) % COUNTER_COUNT] = 1;
  previous = (unsigned)where->currentline;
}

/* The core is compiled to call this for `clock_gettime`, so that no timeout is waited for. */
int read_fuzzed_clock(clockid_t clock, struct timespec *time) {
  (void)clock;
  *time = (struct timespec){.tv_sec = now_ms / 1000, .tv_nsec = now_ms % 1000 * 1000000};
  return 0;
}

static int advance_clock(lua_State *L) {
  now_ms += luaL_checkinteger(L, 1);
  return 0;
}

static void check(lua_State *L, int status) {
  if (status == LUA_OK) return;
  (void)fprintf(stderr, "%s\n", luaL_tolstring(L, -1, NULL));
  abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  static lua_State *L;
  if (L == NULL) {
    L = luaL_newstate();
    luaL_openlibs(L);
    lua_sethook(L, count_line, LUA_MASKLINE, 0);
    check(L, luaL_loadfile(L, "spec/fuzz/target.lua"));
    lua_pushcfunction(L, advance_clock);
    check(L, lua_pcall(L, 1, 1, 0));
  }
  lua_pushvalue(L, -1);
  lua_pushlstring(L, (const char *)bytes, size);
  check(L, lua_pcall(L, 1, 0, 0));
  return 0;
}
