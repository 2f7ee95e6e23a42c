/* Starts the command in a state that is set up as `lua` sets up its own. */
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../include/microtask.h"
#include "executable.h"

/* [-0, +1, m] */
static void push_arguments(lua_State *L, char **argv) {
  lua_newtable(L);
  for (int i = 0; argv[i] != NULL; i++) {
    lua_pushstring(L, argv[i]);
    lua_rawseti(L, -2, i);
  }
}

/* [-0, +0, e] */
static void run_lua_init(lua_State *L) {
  const char *init = getenv("LUA_INIT" LUA_VERSUFFIX);
  if (init == NULL) init = getenv("LUA_INIT");
  if (init == NULL) return;
  int status = *init == '@' ? luaL_loadfile(L, init + 1)
                            : luaL_loadbuffer(L, init, strlen(init), "=LUA_INIT");
  if (status != LUA_OK) lua_error(L);
  lua_call(L, 0, 0);
}

static int run_command(lua_State *L) {
  lua_gc(L, LUA_GCSTOP);
  luaL_openlibs(L);
  mt_open(L);
  push_arguments(L, lua_touserdata(L, 1));
  lua_setglobal(L, "arg");
  lua_gc(L, LUA_GCRESTART);
  lua_gc(L, LUA_GCGEN, 0, 0);
  if (!is_built_program()) run_lua_init(L);
  lua_getglobal(L, "require");
  lua_pushliteral(L, "microtask.cli");
  lua_call(L, 1, 1);
  lua_getglobal(L, "arg");
  lua_call(L, 1, 0);
  return 0;
}

/* The command ends the process itself, so this returns only if that could not start. */
int main(int argc, char **argv) {
  (void)argc;
  archive_check();
  lua_State *L = luaL_newstate();
  const char *problem = "not enough memory";
  if (L != NULL) {
    lua_pushcfunction(L, run_command);
    lua_pushlightuserdata(L, argv);
    lua_pcall(L, 1, 0, 0);
    problem = lua_isstring(L, -1) ? lua_tostring(L, -1) : "it could not start";
  }
  (void)fprintf(stderr, "microtask: %s\n", problem);
  if (L != NULL) lua_close(L);
  return EXIT_FAILURE;
}
