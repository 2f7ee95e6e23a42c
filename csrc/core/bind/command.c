/* What the `microtask` command needs from the core. */
#include <stdio.h>
#include <stdlib.h>

#include "../async/scope.h"
#include "../async/start.h"
#include "../base/allocator.h"
#include "../debug/sampler.h"
#include "../failure/failure.h"
#include "../failure/frames.h"
#include "../loop/inspect.h"
#include "../loop/interrupt.h"
#include "../loop/loop.h"
#include "../loop/poller.h"
#include "../loop/roll_call.h"
#include "bind.h"

static int lib_close_quietly(lua_State *L) {
  loop_settings(upvalue_runtime(L))->is_quiet = true;
  return 0;
}

static int lib_new_hidden_scope(lua_State *L) {
  scope_new(L, upvalue_runtime(L))->is_hidden = true;
  scope_begin(L, upvalue_runtime(L), lua_gettop(L));
  lua_getiuservalue(L, -1, SCOPE_PROMISE);
  return 2;
}

static int lib_cancel_callbacks(lua_State *L) {
  inspect_cancel_tasks(L, upvalue_runtime(L), 0);
  return 0;
}

static int lib_has_shields(lua_State *L) {
  lua_pushboolean(L, shields_are_pending(L, upvalue_runtime(L)));
  return 1;
}

static int lib_protect(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_callable(L, ARGUMENT("protect", 1));
  push_root(L, rt, ROOT_CATCHER);
  lua_insert(L, 1);
  bool ok = lua_pcall(L, lua_gettop(L) - 2, LUA_MULTRET, 1) == LUA_OK;
  reserve_stack(L, 0);
  lua_pushboolean(L, ok);
  lua_replace(L, 1);
  if (ok) return lua_gettop(L);
  lua_pushvalue(L, 2);
  failure_from_error(L, rt);
  failure_push_report(L, rt, 3, "");
  lua_replace(L, 3);
  return 3;
}

static int lib_on_signal(lua_State *L) {
  check_callable(L, ARGUMENT("onSignal", 1));
  lua_settop(L, 1);
  interrupt_listen(L, upvalue_runtime(L));
  return 0;
}

static int lib_check_signals(lua_State *L) {
  interrupt_check(L, upvalue_runtime(L));
  return 0;
}

static int lib_join_roll_call(lua_State *L) {
  const char *if_silent = luaL_checkstring(L, 1);
  check_callable(L, ARGUMENT("joinRollCall", 2));
  lua_settop(L, 2);
  roll_call_join(L, upvalue_runtime(L), if_silent);
  return 0;
}

static int lib_take_roll_call(lua_State *L) {
  roll_call_take(upvalue_runtime(L));
  return 0;
}

static int lib_begin_exit(lua_State *L) {
  interrupt_note_stop();
  lua_pushboolean(L, !loop_state(upvalue_runtime(L))->is_polling);
  return 1;
}

static int lib_execute(lua_State *L) {
  if (lua_isnoneornil(L, 1)) {
    lua_pushboolean(L, system_execute("exit 0") == 0);
    return 1;
  }
  double start = system_clock();
  int results = luaL_execresult(L, system_execute(luaL_checkstring(L, 1)));
  sampler_add_wait(L, upvalue_runtime(L), SAMPLER_LONG_TASK, system_clock() - start);
  interrupt_raise(L, upvalue_runtime(L));
  return results;
}

static int lib_exit_at_once(lua_State *L) {
  int status = (int)luaL_checkinteger(L, 1);
  (void)fflush(NULL);
  _Exit(status);
}

static int lib_output_is_lost(lua_State *L) {
  lua_pushboolean(L, system_output_is_lost());
  return 1;
}

static int lib_is_same_file(lua_State *L) {
  lua_pushboolean(L, system_is_same_file(luaL_checkstring(L, 1), luaL_checkstring(L, 2)));
  return 1;
}

static int lib_real_path(lua_State *L) {
  char path[REAL_PATH_SIZE];
  lua_pushstring(L, system_real_path(luaL_checkstring(L, 1), path) ? path : NULL);
  return 1;
}

static int lib_input_is_terminal(lua_State *L) {
  lua_pushboolean(L, system_input_is_terminal());
  return 1;
}

static int lib_wait_for_input(lua_State *L) {
  double ms = check_duration(L, ARGUMENT("waitForInput", 1));
  lua_pushboolean(L, poller_sleep(L, upvalue_runtime(L), ms, 0));
  return 1;
}

static int lib_install_allocator(lua_State *L) {
  allocator_install(L, upvalue_runtime(L));
  return 0;
}

void bind_command(lua_State *L, Runtime *rt) {
  static const luaL_Reg functions[] = {{"closeQuietly", lib_close_quietly},
                                       {"installAllocator", lib_install_allocator},
                                       {"newHiddenScope", lib_new_hidden_scope},
                                       {"cancelCallbacks", lib_cancel_callbacks},
                                       {"hasShields", lib_has_shields},
                                       {"protect", lib_protect},
                                       {"onSignal", lib_on_signal},
                                       {"inputIsTerminal", lib_input_is_terminal},
                                       {"waitForInput", lib_wait_for_input},
                                       {"checkSignals", lib_check_signals},
                                       {"joinRollCall", lib_join_roll_call},
                                       {"takeRollCall", lib_take_roll_call},
                                       {"beginExit", lib_begin_exit},
                                       {"execute", lib_execute},
                                       {"exitAtOnce", lib_exit_at_once},
                                       {"outputIsLost", lib_output_is_lost},
                                       {"isSameFile", lib_is_same_file},
                                       {"realPath", lib_real_path},
                                       {NULL, NULL}};
  add_functions(L, rt, functions);
}
