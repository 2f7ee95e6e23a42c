/* The module `microtask.coroutine`. Its results and messages are those of Lua's own library. */
#include "../async/coroutine.h"
#include "bind.h"

/*
 * [-0, +0, v] Lua names a function whose caller has no name for it, such as `pcall`, after the
 * module that it is found in. That must be "coroutine", whichever modules hold these.
 */
static int refuse_first(lua_State *L, const char *name, const char *expected) {
  lua_Debug frame;
  if (lua_getstack(L, 0, &frame) && lua_getinfo(L, "n", &frame) && frame.name != NULL)
    return luaL_typeerror(L, 1, expected);
  const char *given = lua_islightuserdata(L, 1) ? "light userdata" : luaL_typename(L, 1);
  if (luaL_getmetafield(L, 1, "__name") == LUA_TSTRING) given = lua_tostring(L, -1);
  return luaL_error(L, "bad argument #1 to 'coroutine.%s' (%s expected, got %s)", name, expected,
                    given);
}

/* [-0, +0, v] */
HOT lua_State *check_coroutine(lua_State *L, const char *name) {
  lua_State *coroutine = lua_tothread(L, 1);
  if (UNLIKELY(coroutine == NULL)) refuse_first(L, name, "thread");
  return coroutine;
}

/* [-0, +1, v] */
static void push_new_coroutine(lua_State *L, const char *name) {
  if (!lua_isfunction(L, 1)) refuse_first(L, name, "function");
  lua_State *coroutine = lua_newthread(L);
  lua_pushvalue(L, 1);
  lua_xmove(L, coroutine, 1);
}

static int lib_coroutine_create(lua_State *L) {
  push_new_coroutine(L, "create");
  return 1;
}

static int lib_coroutine_wrap(lua_State *L) {
  push_new_coroutine(L, "wrap");
  lua_pushlightuserdata(L, upvalue_runtime(L));
  lua_pushcclosure(L, coroutine_call_wrapped, 2);
  return 1;
}

static int lib_coroutine_resume(lua_State *L) {
  return coroutine_resume(L, upvalue_runtime(L), check_coroutine(L, "resume"));
}

static int lib_coroutine_close(lua_State *L) {
  bool closes_itself = LUA_VERSION_NUM > 504 && lua_isnone(L, 1);
  return coroutine_close(L, upvalue_runtime(L), closes_itself ? L : check_coroutine(L, "close"));
}

static int lib_coroutine_status(lua_State *L) {
  lua_pushstring(L, coroutine_status(L, upvalue_runtime(L), check_coroutine(L, "status")));
  return 1;
}

static int lib_coroutine_yield(lua_State *L) {
  return lua_yield(L, lua_gettop(L));
}

static int lib_coroutine_is_yieldable(lua_State *L) {
  lua_pushboolean(L, lua_isyieldable(lua_isnone(L, 1) ? L : check_coroutine(L, "isyieldable")));
  return 1;
}

static int lib_coroutine_running(lua_State *L) {
  bool is_main = lua_pushthread(L);
  lua_pushboolean(L, is_main);
  return 2;
}

/* A thread that is suspended in one of the runtime's closures is awaiting, so `yield` is none. */
void bind_coroutines(lua_State *L, Runtime *rt) {
  static const luaL_Reg closures[] = {{"wrap", lib_coroutine_wrap},
                                      {"resume", lib_coroutine_resume},
                                      {"close", lib_coroutine_close},
                                      {"status", lib_coroutine_status},
                                      {NULL, NULL}};
  static const luaL_Reg functions[] = {{"create", lib_coroutine_create},
                                       {"yield", lib_coroutine_yield},
                                       {"isyieldable", lib_coroutine_is_yieldable},
                                       {"running", lib_coroutine_running},
                                       {NULL, NULL}};
  coroutines_open(L, rt);
  add_functions(L, rt, closures);
  luaL_setfuncs(L, functions, 0);
}
