// Errors, awaits and a worker all cross the library's frames, by longjmp or as exceptions.
#include <microtask.h>

#ifdef LUA_IS_C
#include <lua.hpp>
#else
#include <lauxlib.h>
#include <lualib.h>
#endif

#include <cstdio>

static const char SCRIPT[] = R"(
  local microtask = require "microtask"
  local await = microtask.await
  assert(not pcall(microtask.sleep, 0 / 0))
  assert(not pcall(await, microtask.spawn(function() await(nil) error "planned" end)))
  assert(not pcall(await, microtask.timeout(1, microtask.sleep, 10000)))
  assert(await(require("microtask.worker").run(string.rep, "a", 2)) == "aa")
  require("microtask.profile").start():stop()
)";

int main() {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  mt_open(L);
  bool has_failed = luaL_dostring(L, SCRIPT);
  if (has_failed) std::fprintf(stderr, "%s\n", lua_tostring(L, -1));
  lua_close(L);
  return has_failed;
}
