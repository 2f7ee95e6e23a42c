/* What real hosts do: cap memory, open few libraries, sleep on descriptors and unload plug-ins. */
#include "cases.h"

#include <limits.h>
#include <stdint.h>

#ifdef _WIN32
#include <windows.h>

static bool is_ready(int descriptor) {
  return WaitForSingleObject((HANDLE)(intptr_t)descriptor, 0) == WAIT_OBJECT_0;
}
#else
#include <poll.h>

static bool is_ready(int descriptor) {
  return poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, 0) == 1;
}
#endif

static lua_Alloc own_allocator;
static long allocations_left = LONG_MAX;

static void *allocate_few(void *data, void *block, size_t old_size, size_t size) {
  if (size > (block != NULL ? old_size : 0) && allocations_left-- <= 0) return NULL;
  return own_allocator(data, block, old_size, size);
}

static void limit_allocations(lua_State *L) {
  void *data = NULL;
  own_allocator = lua_getallocf(L, &data);
  lua_setallocf(L, allocate_few, data);
}

static void a_realm_closes_with_no_memory(lua_State *L) {
  limit_allocations(L);
  for (long allowed = 0; allowed < 40; allowed++) {
    mt_realm_new(L, "hog", 0, 0);
    CHECK(eval(L, 1,
               "setInterval(error, 0) require('microtask').on('beforeExit', error)\n"
               "return spawn(function() await(sleep(1e9)) end)",
               1) == MT_OK);
    lua_gc(L, LUA_GCCOLLECT);
    allocations_left = allowed;
    CHECK(mt_realm_close(L, 1) == MT_OK && lua_gettop(L) == 2);
    if (mt_step(L, MT_NO_BUDGET, NULL) != MT_OK) CHECK(has_text(L, -1, "not enough memory"));
    allocations_left = LONG_MAX;
    lua_settop(L, 2);
    lua_setglobal(L, "call");
    RUN(L, "call:catch(type) run() assert(call:status() == 'rejected')");
    lua_settop(L, 0);
  }
}

static int starve(lua_State *L) {
  (void)L;
  allocations_left = 0;
  return 0;
}

static void a_call_rejects_after_a_step_with_no_memory(lua_State *L) {
  limit_allocations(L);
  lua_register(L, "starve", starve);
  RUN(L, "spawn(function() await(nextTurn()) starve() return {} end):catch(note)");
  CHECK(mt_step(L, MT_NO_BUDGET, NULL) == MT_ERROR);
  allocations_left = LONG_MAX;
  CHECK(mt_run(L) == MT_OK);
  RUN(L, "assert(log[1] == 'not enough memory')");
}

static void a_realm_has_its_own_modules(lua_State *L) {
  mt_realm_new_with_path(L, "plugin", 0, 0, "lua/microtask/base/?.lua");
  CHECK(eval(L, 1, "return require('fifo').new, package.loaded.fifo", 2) == MT_OK);
  CHECK(lua_isfunction(L, 2) && lua_istable(L, 3));
  RUN(L, "assert(package.loaded.fifo == nil)");
}

static void do_nothing(lua_State *L, void *data) {
  (void)L, (void)data;
}

static void expect_wakeup(lua_State *L, int descriptor) {
  CHECK(is_ready(descriptor) && mt_step(L, MT_NO_BUDGET, NULL) == MT_OK && !is_ready(descriptor));
}

static void the_hosts_own_calls_end_its_wait(lua_State *L) {
  int descriptors[MT_MAX_DESCRIPTORS];
  mt_descriptors(L, descriptors);
  mt_ticket ticket = mt_promise_new(L, NULL, NULL);
  CHECK(!is_ready(descriptors[0]) && mt_resolve(L, ticket, 0));
  expect_wakeup(L, descriptors[0]);
  luaL_loadstring(L, "await(nil)");
  CHECK(mt_spawn(L, 0) == MT_OK);
  expect_wakeup(L, descriptors[0]);
  mt_push(L, "defaultQueue");
  mt_queue_enqueue_native(L, -1, do_nothing, NULL);
  expect_wakeup(L, descriptors[0]);
  mt_push(L, "mainRealm");
  CHECK(eval(L, -1, "timer = setTimeout(error, 1e6)", 0) == MT_OK);
  expect_wakeup(L, descriptors[0]);
  CHECK(eval(L, -1, "setTimeout(error, 2e6):cancel()", 0) == MT_OK && !is_ready(descriptors[0]));
  CHECK(eval(L, -1, "timer:cancel() setTimeout(type, 0, 1)", 0) == MT_OK);
  expect_wakeup(L, descriptors[0]);
}

static int open_library(lua_State *L) {
  mt_open(L);
  return 0;
}

static void only_five_libraries_are_needed(lua_State *unused) {
  static const luaL_Reg NEEDED[] = {{"_G", luaopen_base},
                                    {"package", luaopen_package},
                                    {"string", luaopen_string},
                                    {"table", luaopen_table},
                                    {"math", luaopen_math}};
  enum { COUNT = sizeof NEEDED / sizeof *NEEDED };
  (void)unused;
  for (int missing = 0; missing <= COUNT; missing++) {
    lua_State *L = luaL_newstate();
    for (int i = 0; i < COUNT; i++, lua_settop(L, 0)) {
      if (i != missing) luaL_requiref(L, NEEDED[i].name, NEEDED[i].func, true);
    }
    lua_pushcfunction(L, open_library);
    CHECK((lua_pcall(L, 0, 0, 0) == LUA_OK) == (missing == COUNT));
    if (missing < COUNT) {
      CHECK(has_text(L, -1, missing == 0 ? "'base'" : NEEDED[missing].name));
    } else {
      RUN(L, "local m = require 'microtask' local realm <close> = m.Realm.new { path = '' }\n"
             "local p = m.timeout(1, realm:eval 'return function() await(sleep(1e9)) end')\n"
             "assert(m.dump():find 'eval:1' and not pcall(m.await, p) and p:traceback())\n"
             "assert(require('microtask.testing').explore(function() end).runs == 1)\n"
             "assert(select(2, pcall(require, 'microtask.worker')):find \"'debug' not found\")");
    }
    lua_close(L);
  }
}

static char heard[200];

static void hear(lua_State *L, void *data) {
  size_t size = strlen(heard);
  const char *text = luaL_tolstring(L, 1, NULL);
  (void)snprintf(heard + size, sizeof heard - size, "%s: %s\n", (const char *)data, text);
}

static void a_host_may_hear_of_what_is_left_at_the_close(lua_State *unused) {
  (void)unused;
  lua_State *L = open_state();
  mt_on_close(L, hear, "left");
  mt_promise_new(L, hear, "pending");
  mt_resolve(L, mt_promise_new(L, hear, "settled"), 0);
  RUN(L, "setTimeout(error, 1)");
  lua_close(L);
  CHECK(strcmp(heard, "pending: ClosedError: the Lua state is closing\nleft: 1 timer\n") == 0);
  L = open_state();
  mt_on_close(L, NULL, NULL);
  RUN(L, "setTimeout(error, 1)");
  lua_close(L);
}

typedef struct Cap {
  size_t used, most;
} Cap;

static void *allocate_capped(void *data, void *block, size_t old_size, size_t size) {
  Cap *cap = data;
  size_t used = cap->used - (block != NULL ? old_size : 0) + size;
  if (used > cap->most) return NULL;
  cap->used = used;
  if (size > 0) return realloc(block, size);
  free(block);
  return NULL;
}

static void push_limited_realm(lua_State *L, lua_Integer bytes) {
  lua_newtable(L);
  lua_pushinteger(L, bytes);
  lua_setfield(L, -2, "memoryLimitBytes");
  mt_realm_new_with_options(L);
}

/* The host holds so much that the cap comes before any collection would be forced. */
static void under_a_cap_only_the_leaker_is_stopped(lua_State *unused) {
  static const char *const LEAKS[] = {
      "setInterval(function() for _ = 1, 200 do list = { list } end end, 0)",
      "setTimeout(function() while true do pcall(function() list = { list } end) end end, 0)"};
  (void)unused;
  for (size_t i = 0; i < sizeof LEAKS / sizeof *LEAKS; i++) {
    Cap cap = {0, SIZE_MAX};
    lua_State *L = new_state(allocate_capped, &cap);
    luaL_openlibs(L);
    mt_open(L);
    RUN(L, "m = require 'microtask' ballast = ('x'):rep(8 << 20) collectgarbage()\n"
           "heard = {} m.on('uncaughtError', function(why) heard[#heard + 1] = why.name end)");
    cap.most = cap.used + 1500000;
    push_limited_realm(L, 500000);
    CHECK(eval(L, 1, LEAKS[i], 0) == MT_OK);
    RUN(L, "m.await(m.Realm.new():eval [[return spawn(function()\n"
           "  for _ = 1, 200 do await(sleep(0)) local _ = { table.unpack({}, 1, 1000) } end\n"
           "end)]])\n"
           "assert(table.concat(heard) == 'MemoryError')\n"
           "collectgarbage() local _ = ('x'):rep(500000)");
    CHECK(mt_realm_stats(L, 1).timers == 0 && eval(L, 1, "", 0) == MT_ERROR);
    lua_close(L);
    CHECK(cap.used == 0);
  }
}

static void a_realm_has_stats(lua_State *L) {
  push_limited_realm(L, 1000000);
  limit_allocations(L);
  push_limited_realm(L, 1000000);
  CHECK(eval(L, 2, "kept = ('x'):rep(300000) spawn(await, sleep(1)) setTimeout(type, 1, 1)", 0) ==
        MT_OK);
  mt_usage usage = mt_realm_stats(L, -1);
  CHECK(usage.bytes > 300000 && usage.calls == 1 && usage.timers == 2 && usage.time_ms > 0);
  CHECK(mt_realm_stats(L, 1).bytes < 100000 && mt_run(L) == MT_OK);
  mt_realm_new(L, "free", 0, 0);
  CHECK(mt_realm_stats(L, -1).bytes == -1 && lua_gettop(L) == 3);
}

static void a_limit_needs_the_allocator_that_counts(lua_State *L) {
  void *data = NULL;
  void *our_data = NULL;
  lua_Alloc plain = lua_getallocf(L, &data);
  push_limited_realm(L, 1000000);
  lua_Alloc ours = lua_getallocf(L, &our_data);
  lua_setallocf(L, plain, data);
  RUN(L, "assert(select(2, pcall(Realm.new, { memoryLimitBytes = 1e6 })):find 'lua_setallocf')");
  lua_setallocf(L, ours, our_data);
}

static const Case CASES[] = {
    CASE(a_realm_closes_with_no_memory),
    CASE(a_call_rejects_after_a_step_with_no_memory),
    CASE(a_realm_has_its_own_modules),
    CASE(the_hosts_own_calls_end_its_wait),
    CASE(only_five_libraries_are_needed),
    CASE(a_host_may_hear_of_what_is_left_at_the_close),
    CASE(under_a_cap_only_the_leaker_is_stopped),
    CASE(a_realm_has_stats),
    CASE(a_limit_needs_the_allocator_that_counts),
    {NULL, NULL},
};

int main(int argc, char **argv) {
  return run_cases(CASES, argc, argv);
}
