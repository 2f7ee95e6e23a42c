/* How luv becomes the loop's poller, and how the loop hears of the drivers' waits. */
#include "../async/activation.h"
#include "../async/scope.h"
#include "../loop/loop.h"
#include "../loop/poller.h"
#include "bind.h"

static int lib_set_poller(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  int descriptor = (int)luaL_checkinteger(L, 2);
  lua_settop(L, 1);
  poller_set(L, upvalue_runtime(L), descriptor);
  return 0;
}

static int lib_on_luv_loaded(lua_State *L) {
  check_callable(L, ARGUMENT("onLuvLoaded", 1));
  lua_settop(L, 1);
  loop_set_value(L, upvalue_runtime(L), LOOP_FIND_POLLER);
  poller_find(L, upvalue_runtime(L));
  return 0;
}

static int lib_set_has_waits(lua_State *L) {
  loop_settings(upvalue_runtime(L))->has_waits = lua_toboolean(L, 1);
  return 0;
}

static int lib_set_wait_lister(lua_State *L) {
  check_callable(L, ARGUMENT("setWaitLister", 1));
  lua_settop(L, 1);
  loop_set_value(L, upvalue_runtime(L), LOOP_LIST_WAITS);
  return 0;
}

static int lib_root_scope(lua_State *L) {
  scope_push_root(L, upvalue_runtime(L));
  return 1;
}

static int lib_begin_closing(lua_State *L) {
  calls_forget_running(upvalue_runtime(L));
  loop_note_work_left(L, upvalue_runtime(L));
  return 0;
}

void bind_polling(lua_State *L, Runtime *rt) {
  static const luaL_Reg functions[] = {{"setPoller", lib_set_poller},
                                       {"onLuvLoaded", lib_on_luv_loaded},
                                       {"setHasWaits", lib_set_has_waits},
                                       {"setWaitLister", lib_set_wait_lister},
                                       {"rootScope", lib_root_scope},
                                       {"beginClosing", lib_begin_closing},
                                       {NULL, NULL}};
  add_functions(L, rt, functions);
}
