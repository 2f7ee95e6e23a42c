/* What the test programs share. */
#ifndef HOST_H
#define HOST_H

#define _POSIX_C_SOURCE 200809L

#include <lauxlib.h>
#include <lualib.h>
#include <microtask.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check((condition), #condition, __FILE__, __LINE__)
#define RUN(L, source) check_script(L, source, __FILE__, __LINE__)

static inline void check(bool holds, const char *what, const char *file, int line) {
  if (holds) return;
  (void)fprintf(stderr, "%s:%d: %s\n", file, line, what);
  _Exit(EXIT_FAILURE);
}

static inline void check_script(lua_State *L, const char *source, const char *file, int line) {
  if (luaL_loadbuffer(L, source, strlen(source), "=script") || lua_pcall(L, 0, 0, 0)) {
    check(false, luaL_tolstring(L, -1, NULL), file, line);
  }
}

static inline lua_State *new_state(lua_Alloc allocate, void *data) {
#if LUA_VERSION_NUM >= 505
  return lua_newstate(allocate, data, 0);
#else
  return lua_newstate(allocate, data);
#endif
}

/* Every name of the module becomes a global, and so does a list `log`. */
static inline lua_State *open_state(void) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  RUN(L, "savedPath, package.path = package.path, ''");
  mt_open(L);
  RUN(L, "for name, value in pairs(require 'microtask') do _G[name] = value end\n"
         "log = {} function note(value) log[#log + 1] = tostring(value) end");
  return L;
}

static inline bool has_text(lua_State *L, int index, const char *part) {
  return lua_type(L, index) == LUA_TSTRING && strstr(lua_tostring(L, index), part) != NULL;
}

static inline mt_status eval(lua_State *L, int realm, const char *source, int results) {
  return mt_realm_eval(L, realm, source, strlen(source), "test.lua", results);
}

#endif
