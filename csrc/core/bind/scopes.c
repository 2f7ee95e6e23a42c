#include "../async/cancel.h"
#include "../async/operation.h"
#include "../async/scope_end.h"
#include "../async/scope_work.h"
#include "../async/start.h"
#include "../context/belongings.h"
#include "../failure/failure.h"
#include "../promise/job.h"
#include "../promise/rejections.h"
#include "../run/visit.h"
#include "bind.h"

static int lib_scope_new(lua_State *L) {
  scope_new(L, upvalue_runtime(L));
  scope_begin(L, upvalue_runtime(L), lua_gettop(L));
  lua_getiuservalue(L, -1, SCOPE_PROMISE);
  return 2;
}

static int lib_scope_spawn(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_self(L, rt, TYPE_SCOPE, "spawn");
  check_callable(L, METHOD_ARGUMENT("spawn", 2));
  lua_rotate(L, 1, -1);
  return call_start_in(L, rt, KIND_CALL);
}

static int lib_scope_finish(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  const Scope *scope = check_self(L, rt, TYPE_SCOPE, "finish");
  check_type(L, rt, METHOD_ARGUMENT("finish", 2), TYPE_PROMISE);
  if (scope->has_result) return luaL_error(L, "'finish' has already been called on this scope");
  scope_finish(L, rt, 1, 2);
  return 0;
}

static int lib_scope_cancel(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_self(L, rt, TYPE_SCOPE, "cancel");
  lua_settop(L, 2);
  cancel_scope_for(L, rt, 1);
  return 0;
}

static int return_cancellation(lua_State *L, bool is_cancelled) {
  if (is_cancelled) replace_with_user_value(L, FAILURE_REASON);
  lua_pushboolean(L, is_cancelled);
  if (is_cancelled) lua_insert(L, -2);
  return is_cancelled ? 2 : 1;
}

static int lib_scope_is_cancelled(lua_State *L) {
  check_self(L, upvalue_runtime(L), TYPE_SCOPE, "isCancelled");
  return return_cancellation(L, scope_push_cancellation(L, 1));
}

static int lib_is_cancelled(lua_State *L) {
  const Runtime *rt = upvalue_runtime(L);
  if (!context_may_be_cancelled(current_context(rt))) return return_cancellation(L, false);
  context_push(L, rt);
  return return_cancellation(L, context_cancellation(L));
}

/* A job. Upvalue 2 is a listener, or nil once that has been removed, and upvalue 3 the reason. */
static int tell_late_listener(lua_State *L) {
  if (lua_isnil(L, lua_upvalueindex(2))) return 0;
  lua_pushvalue(L, lua_upvalueindex(2));
  lua_pushvalue(L, lua_upvalueindex(3));
  lua_call(L, 1, 0);
  return 0;
}

/* Upvalue 2 is that job. */
static int remove_late_listener(lua_State *L) {
  lua_pushnil(L);
  lua_setupvalue(L, lua_upvalueindex(2), 2);
  return 0;
}

/* [-1, +1, m] Has a job tell a listener of the failure on top, which its remover replaces. */
static void listen_late(lua_State *L, Runtime *rt, Index listener) {
  replace_with_user_value(L, FAILURE_REASON);
  realm_push_listener(L, rt, listener);
  lua_insert(L, -2);
  push_closure(L, rt, tell_late_listener, 2);
  job_enqueue_callback(L, rt, lua_gettop(L));
  push_closure(L, rt, remove_late_listener, 1);
}

static int lib_scope_on_cancel(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_self(L, rt, TYPE_SCOPE, "onCancel");
  check_callable(L, METHOD_ARGUMENT("onCancel", 2));
  if (scope_push_cancellation(L, 1)) {
    listen_late(L, rt, 2);
  } else {
    visit_push_clean_up(L, rt, 2);
    scope_listen(L, rt, 1, lua_gettop(L), false);
  }
  return 1;
}

static int lib_current_scope(lua_State *L) {
  context_push_part(L, upvalue_runtime(L), CONTEXT_SCOPE);
  const Scope *scope = scope_find_owner(L);
  if (scope != NULL && scope->is_hidden) lua_pushnil(L);
  return 1;
}

/* Upvalue 2 is the start of an operation. Whoever cancels that must not run its stop as their own.
 */
static int start_among_realms(lua_State *L) {
  lua_pushvalue(L, lua_upvalueindex(2));
  lua_insert(L, 1);
  lua_call(L, 2, 1);
  visit_push_clean_up(L, upvalue_runtime(L), 1);
  return 1;
}

static int lib_cancellable(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_callable(L, ARGUMENT("cancellable", 1));
  if (UNLIKELY(context_state(rt)->has_realms)) {
    lua_settop(L, 1);
    push_closure(L, rt, start_among_realms, 1);
  }
  operation_start(L, rt, 1);
  return 1;
}

static int start_outside(lua_State *L, const char *name, Kind kind) {
  Runtime *rt = upvalue_runtime(L);
  check_callable(L, ARGUMENT(name, 1));
  scope_push_root(L, rt);
  return call_start_in(L, rt, kind);
}

static int lib_shield(lua_State *L) {
  return start_outside(L, "shield", KIND_SHIELD);
}

static int lib_detach(lua_State *L) {
  return start_outside(L, "detach", KIND_CALL);
}

static int lib_report_suppressed(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  const Node *promise = test_promise(L, rt, 1);
  if (promise == NULL || promise->outcome != OUTCOME_REJECTED) {
    refuse_argument(L, ARGUMENT("reportSuppressed", 1), "rejected promise");
  }
  reserve_stack(L, 0);
  rejections_push_failure(L, rt, 1);
  report_suppressed(L, rt);
  return 0;
}

void bind_scopes(lua_State *L, Runtime *rt) {
  static const luaL_Reg functions[] = {{"cancellable", lib_cancellable},
                                       {"shield", lib_shield},
                                       {"detach", lib_detach},
                                       {"isCancelled", lib_is_cancelled},
                                       {"reportSuppressed", lib_report_suppressed},
                                       {NULL, NULL}};
  static const luaL_Reg statics[] = {
      {"new", lib_scope_new}, {"current", lib_current_scope}, {NULL, NULL}};
  static const luaL_Reg methods[] = {
      {"spawn", lib_scope_spawn},        {"finish", lib_scope_finish},
      {"cancel", lib_scope_cancel},      {"isCancelled", lib_scope_is_cancelled},
      {"onCancel", lib_scope_on_cancel}, {NULL, NULL}};
  add_functions(L, rt, functions);
  add_namespace(L, rt, "CancelScope", statics);
  define_type(L, rt, TYPE_SCOPE, "CancelScope", methods, NULL);
}
