/* libFuzzer's target for the HTTP rock's C module. wire.lua says what is done with each input. */
#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int luaopen_microtask_http_wire(lua_State *L);

static void check(lua_State *L, int status) {
  if (status == LUA_OK) return;
  (void)fprintf(stderr, "%s\n", lua_tostring(L, -1));
  abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  static lua_State *L;
  if (L == NULL) {
    L = luaL_newstate();
    luaL_openlibs(L);
    luaL_requiref(L, "microtask.http.wire", luaopen_microtask_http_wire, 0);
    check(L, luaL_dofile(L, "spec/fuzz/wire.lua"));
  }
  lua_pushvalue(L, -1);
  lua_pushlstring(L, (const char *)bytes, size);
  check(L, lua_pcall(L, 1, 0, 0));
  return 0;
}
