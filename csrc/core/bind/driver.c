/* What code that drives I/O, or builds on promises, needs beyond the public calls. */
#include "../async/activation.h"
#include "../async/resumption.h"
#include "../async/scope_work.h"
#include "../async/start.h"
#include "../base/ledger.h"
#include "../base/stack_walk.h"
#include "../context/belongings.h"
#include "../context/locals.h"
#include "../context/ownership.h"
#include "../debug/job_source.h"
#include "../failure/failure.h"
#include "../loop/drive.h"
#include "../promise/combinators.h"
#include "../promise/job.h"
#include "../promise/rejections.h"
#include "../run/blame.h"
#include "../run/checkpoint.h"
#include "../run/visit.h"
#include "../sync/timeout.h"
#include "../timer/task.h"
#include "../timer/task_start.h"
#include "bind.h"

static int lib_queue_completion(lua_State *L) {
  check_callable(L, ARGUMENT("queueCompletion", 1));
  task_start(L, upvalue_runtime(L), TASK_COMPLETION, 0, 1, lua_gettop(L) - 1);
  return 1;
}

static int lib_queue_completion_for(lua_State *L) {
  enum { PROMISE = 1, FUNCTION, TASK };
  Runtime *rt = upvalue_runtime(L);
  luaL_checktype(L, FUNCTION + 1, LUA_TTABLE);
  const Task *task = task_start(L, rt, TASK_COMPLETION, 0, FUNCTION, lua_gettop(L) - FUNCTION);
  if (context_state(rt)->has_realms && !task->has_context && test_promise(L, rt, PROMISE)) {
    node_push_context(L, rt, PROMISE);
    lua_setiuservalue(L, TASK, TASK_CONTEXT);
  }
  return 0;
}

/* Upvalue 2 is the task. */
static int queue_again(lua_State *L) {
  lua_settop(L, 0);
  lua_pushvalue(L, lua_upvalueindex(2));
  task_schedule(L, upvalue_runtime(L), 1, lua_touserdata(L, 1));
  return 0;
}

static int lib_new_completion(lua_State *L) {
  check_callable(L, ARGUMENT("newCompletion", 1));
  lua_settop(L, 2);
  task_new_own_completion(L, upvalue_runtime(L), 1, 2);
  push_closure(L, upvalue_runtime(L), queue_again, 1);
  return 1;
}

static int lib_spawn_in_scope(lua_State *L) {
  if (!lua_isfunction(L, 1)) check_callable(L, ARGUMENT("spawnInScope", 1));
  return timeout_start_endless(L, upvalue_runtime(L), false);
}

static int lib_spawn_last(lua_State *L) {
  if (!lua_isfunction(L, 1)) check_callable(L, ARGUMENT("spawnLast", 1));
  return timeout_start_endless(L, upvalue_runtime(L), true);
}

static int lib_label_scope(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  luaL_argcheck(L, !lua_isnoneornil(L, 1), 1, "a label expected");
  const Scope *scope = current_context(rt)->scope;
  if (scope == NULL || scope->is_hidden) return luaL_error(L, "there is no scope to label");
  context_label_scope(L, rt, 1);
  if (UNLIKELY(run_state(rt)->blame.is_in_stretch)) blame_begin_here(L, rt);
  return 1;
}

static int lib_unwrap_async(lua_State *L) {
  lua_settop(L, 1);
  while (lua_tocfunction(L, -1) == call_async_function) {
    lua_getupvalue(L, -1, WRAPPER_CALLABLE);
    lua_replace(L, 1);
  }
  return 1;
}

static int lib_has_realm(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  lua_settop(L, 1);
  lua_pushboolean(L, context_state(rt)->has_realms && realm_of_function(L, rt) != NULL);
  return 1;
}

static int lib_as_listener(lua_State *L) {
  realm_push_listener(L, upvalue_runtime(L), 1);
  return 1;
}

static int lib_bind_to_own_realm(lua_State *L) {
  lua_settop(L, 1);
  visit_push_in_own_realm(L, upvalue_runtime(L), 1);
  return 1;
}

static int lib_as_clean_up(lua_State *L) {
  lua_settop(L, 1);
  visit_push_clean_up(L, upvalue_runtime(L), 1);
  return 1;
}

static int lib_call_timed(lua_State *L) {
  luaL_checkany(L, 2);
  return visit_call_timed(L, upvalue_runtime(L));
}

static int lib_set_shared(lua_State *L) {
  const Runtime *rt = upvalue_runtime(L);
  luaL_checktype(L, 1, LUA_TTABLE);
  lua_settop(L, 3);
  AccountId payer = ledger_suspend(rt);
  lua_rawset(L, 1);
  ledger_resume(rt, payer);
  return 0;
}

static int lib_close_with_realm(lua_State *L) {
  luaL_argcheck(L, lua_topointer(L, 1) != NULL && !lua_isstring(L, 1), 1, "an object expected");
  check_callable(L, ARGUMENT("closeWithRealm", 2));
  realm_own(L, upvalue_runtime(L), 1, 2, lua_isnoneornil(L, 3) ? 0 : 3);
  lua_settop(L, 1);
  return 1;
}

/* Upvalue 2 is the context. */
static int call_in_context(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  luaL_checkany(L, 1);
  context_push(L, rt);
  lua_insert(L, 1);
  lua_pushvalue(L, lua_upvalueindex(2));
  context_enter(L, rt);
  return context_return_to_caller(L, lua_pcall(L, lua_gettop(L) - 2, 1, 0), 0);
}

static int lib_call_outside(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_callable(L, ARGUMENT("callOutside", 1));
  context_push(L, rt);
  lua_insert(L, 1);
  context_reset(L, rt);
  int status = lua_pcallk(L, lua_gettop(L) - 2, LUA_MULTRET, 0, 0, context_return_to_caller);
  return context_return_to_caller(L, status, 0);
}

static int lib_capture_context(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  bool is_contained = lua_toboolean(L, 1);
  reserve_stack(L, 0);
  context_push(L, rt);
  if (is_contained) context_contain_rejections(L, rt, true);
  push_closure(L, rt, call_in_context, 1);
  return 1;
}

static int lib_essential(lua_State *L) {
  check_callable(L, ARGUMENT("essential", 1));
  lua_settop(L, 1);
  make_essential(L, upvalue_runtime(L));
  return 1;
}

static int lib_listen_until_removed(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_type(L, rt, ARGUMENT("listenUntilRemoved", 1), TYPE_SCOPE);
  check_callable(L, ARGUMENT("listenUntilRemoved", 2));
  scope_listen(L, rt, 1, 2, true);
  return 1;
}

static int lib_caller_source(lua_State *L) {
  push_source_of_caller(L, upvalue_runtime(L));
  return 1;
}

static int lib_note_site(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_type(L, rt, ARGUMENT("noteSite", 1), TYPE_PROMISE);
  lua_settop(L, 2);
  if (!lua_isstring(L, 2)) push_source_of_caller(L, rt);
  rejections_note_site(L, rt, 1);
  lua_settop(L, 1);
  return 1;
}

static int lib_note_frames(lua_State *L) {
  check_type(L, upvalue_runtime(L), ARGUMENT("noteFrames", 1), TYPE_PROMISE);
  luaL_checktype(L, 2, LUA_TSTRING);
  if (node_at(L, 1)->outcome != OUTCOME_REJECTED) return 0;
  Index failure = slot_push(L, 1, PROMISE_RESULT);
  lua_pushvalue(L, 2);
  failure_add_foreign_cause(L, failure);
  return 0;
}

static int lib_can_await(lua_State *L) {
  const Runtime *rt = upvalue_runtime(L);
  lua_pushboolean(L, suspendable_call(L, rt) != NULL || drive_can_await(L, rt));
  return 1;
}

static int lib_list_length(lua_State *L) {
  lua_settop(L, 1);
  lua_Integer length = list_length(L, upvalue_runtime(L), 1);
  if (length >= 0) {
    lua_pushinteger(L, length);
    return 1;
  }
  luaL_pushfail(L);
  lua_insert(L, -2);
  return 2;
}

/* An item that is this small costs less to keep than to forget. */
static bool is_small(lua_State *L, Index item) {
  enum { SHORT_STRING = 256 };
  int type = lua_type(L, item);
  return type == LUA_TSTRING ? lua_rawlen(L, item) <= SHORT_STRING
                             : type == LUA_TNIL || type == LUA_TNUMBER || type == LUA_TBOOLEAN;
}

static int lib_forget_item(lua_State *L) {
  enum { STATE = 1, ITEM };
  lua_Debug iterator;
  if (is_small(L, ITEM) || !lua_getstack(L, 1, &iterator)) return 0;
  luaL_checktype(L, STATE, LUA_TTABLE);
  lua_pushnil(L);
  lua_setlocal(L, &iterator, ITEM);
  lua_rawgeti(L, STATE, 1);
  lua_pushinteger(L, clear_control_variable(L, STATE, (int)lua_tointeger(L, -1)));
  lua_rawseti(L, STATE, 1);
  return 0;
}

static int lib_is_called_with_colon(lua_State *L) {
  lua_pushboolean(L, is_called_on_its_table(L, (int)luaL_checkinteger(L, 1)));
  return 1;
}

static int lib_keep(lua_State *L) {
  luaL_argcheck(L, lua_topointer(L, 1) != NULL, 1, "an object");
  checkpoint_keep(L, upvalue_runtime(L), 1);
  return 0;
}

void bind_driver(lua_State *L, Runtime *rt) {
  static const luaL_Reg functions[] = {{"queueCompletion", lib_queue_completion},
                                       {"queueCompletionFor", lib_queue_completion_for},
                                       {"newCompletion", lib_new_completion},
                                       {"spawnInScope", lib_spawn_in_scope},
                                       {"spawnLast", lib_spawn_last},
                                       {"labelScope", lib_label_scope},
                                       {"hasRealm", lib_has_realm},
                                       {"asListener", lib_as_listener},
                                       {"bindToOwnRealm", lib_bind_to_own_realm},
                                       {"asCleanUp", lib_as_clean_up},
                                       {"callTimed", lib_call_timed},
                                       {"closeWithRealm", lib_close_with_realm},
                                       {"setShared", lib_set_shared},
                                       {"unwrapAsync", lib_unwrap_async},
                                       {"captureContext", lib_capture_context},
                                       {"callOutside", lib_call_outside},
                                       {"essential", lib_essential},
                                       {"listenUntilRemoved", lib_listen_until_removed},
                                       {"callerSource", lib_caller_source},
                                       {"noteSite", lib_note_site},
                                       {"noteFrames", lib_note_frames},
                                       {"canAwait", lib_can_await},
                                       {"listLength", lib_list_length},
                                       {"forgetItem", lib_forget_item},
                                       {"isCalledWithColon", lib_is_called_with_colon},
                                       {"keep", lib_keep},
                                       {NULL, NULL}};
  add_functions(L, rt, functions);
  bind_inboxes(L, rt);
  bind_channel_feeding(L, rt);
  bind_real_clock(L, rt);
  bind_clock_choice(L, rt);
}
