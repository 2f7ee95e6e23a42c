#include <string.h>

#include "../base/errors.h"
#include "../debug/traceback.h"
#include "../failure/failure.h"
#include "../promise/combinators.h"
#include "../promise/reaction.h"
#include "../promise/resolvers.h"
#include "../sync/aside.h"
#include "bind.h"

static int lib_new_error(lua_State *L) {
  const char *name = check_string(L, ARGUMENT("newError", 1), NULL);
  check_string(L, ARGUMENT("newError", 2), NULL);
  lua_settop(L, 2);
  make_error(L, upvalue_runtime(L), name);
  return 1;
}

static int lib_queue_microtask(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  if (current_context(rt) == promise_state(rt)->function_context &&
      !context_state(rt)->has_realms && default_queue_is_open(rt) && lua_gettop(L) == 1 &&
      lua_isfunction(L, 1)) {
    job_enqueue_function(L, rt);
    return 0;
  }
  check_callable(L, ARGUMENT("queueMicrotask", 1));
  job_enqueue_callback(L, rt, 1);
  return 0;
}

static int lib_promise_new(lua_State *L) {
  check_callable(L, ARGUMENT("Promise.new", 1));
  promise_execute(L, upvalue_runtime(L), 1);
  return 1;
}

static int lib_promise_resolve(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  int count = lua_gettop(L);
  if (count == 1 && is_final_value(L, rt, 1)) {
    promise_of_value(L, rt, 1);
  } else {
    check_dot(L, "Promise.resolve");
    promise_from(L, rt, count);
  }
  return 1;
}

static int lib_promise_reject(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_dot(L, "Promise.reject");
  lua_settop(L, 1);
  promise_new(L, rt);
  lua_insert(L, 1);
  promise_reject(L, rt, 1);
  return 1;
}

static int lib_promise_try(lua_State *L) {
  check_callable(L, ARGUMENT("Promise.try", 1));
  promise_try(L, upvalue_runtime(L), lua_gettop(L) - 1);
  return 1;
}

static int lib_promise_is(lua_State *L) {
  check_dot(L, "Promise.is");
  lua_pushboolean(L, test_promise(L, upvalue_runtime(L), 1) != NULL);
  return 1;
}

static int lib_promise_with_resolvers(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  promise_new(L, rt);
  promise_push_resolvers(L, rt, lua_gettop(L));
  return 3;
}

static int combine(lua_State *L, Rule rule, const char *name) {
  check_dot(L, name);
  check_no_options(L, ARGUMENT(name, 2));
  lua_settop(L, 1);
  reserve_stack(L, 0);
  combinator_start(L, upvalue_runtime(L), rule, 1);
  return 1;
}

static int lib_promise_all(lua_State *L) {
  return combine(L, RULE_ALL, "Promise.all");
}

static int lib_promise_all_settled(lua_State *L) {
  return combine(L, RULE_ALL_SETTLED, "Promise.allSettled");
}

static int lib_promise_any(lua_State *L) {
  return combine(L, RULE_ANY, "Promise.any");
}

static int lib_promise_race(lua_State *L) {
  return combine(L, RULE_RACE, "Promise.race");
}

/* The handler's index, or 0 if it is absent. */
HOT Index check_handler(lua_State *L, const char *method, Index index) {
  int type = lua_type(L, index);
  if (type == LUA_TFUNCTION) return index;
  if (type == LUA_TNONE || type == LUA_TNIL) return 0;
  if (!is_callable(L, index)) refuse_argument(L, METHOD_ARGUMENT(method, index), "function or nil");
  return index;
}

static int lib_and_then(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  int count = lua_gettop(L);
  Node *promise = peek_type(L, rt, 1, TYPE_PROMISE);
  if (UNLIKELY(promise == NULL)) refuse_self(L, rt, TYPE_PROMISE, "andThen");
  Index on_fulfilled = count >= 2 ? check_handler(L, "andThen", 2) : 0;
  Index on_rejected = count >= 3 ? check_handler(L, "andThen", 3) : 0;
  promise_then(L, rt, 1, promise, on_fulfilled, on_rejected);
  return 1;
}

static int lib_catch(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  Node *promise = check_self(L, rt, TYPE_PROMISE, "catch");
  promise_then(L, rt, 1, promise, 0, check_handler(L, "catch", 2));
  return 1;
}

static int lib_finally(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  Node *promise = check_self(L, rt, TYPE_PROMISE, "finally");
  if (check_handler(L, "finally", 2))
    promise_finally(L, rt, 1, 2);
  else
    promise_then(L, rt, 1, promise, 0, 0);
  return 1;
}

static int lib_status(lua_State *L) {
  const Node *promise = check_self(L, upvalue_runtime(L), TYPE_PROMISE, "status");
  if (UNLIKELY(promise->role == ROLE_ASIDE)) aside_rejoin(L, upvalue_runtime(L), 1);
  if (UNLIKELY(promise->role == ROLE_COLLECT)) combinator_wake_sources(L, upvalue_runtime(L), 1);
  if (promise->outcome == OUTCOME_PENDING) {
    lua_pushliteral(L, "pending");
    return 1;
  }
  slot_get(L, 1, PROMISE_RESULT);
  Outcome outcome = check_voided(L, promise->outcome);
  lua_pushstring(L, outcome == OUTCOME_REJECTED ? "rejected" : "fulfilled");
  lua_insert(L, -2);
  if (outcome != OUTCOME_REJECTED) return 1 + expand_result(L, outcome);
  replace_with_user_value(L, FAILURE_REASON);
  return 2;
}

static int lib_promise_traceback(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_self(L, rt, TYPE_PROMISE, "traceback");
  traceback_push_of_promise(L, rt, 1);
  return 1;
}

static int refuse_field(lua_State *L) {
  lua_settop(L, 2);
  const char *field = push_description(L, upvalue_runtime(L), 2);
  if (strcmp(field, "then") == 0)
    return luaL_error(L, "a promise has no 'then': use andThen, or await it");
  return luaL_error(L, "a promise has no field '%s': did you forget to await it?", field);
}

/* Lua lets nothing run where the variable is declared. An error that is on its way comes first. */
static int refuse_close(lua_State *L) {
  if (!lua_isnoneornil(L, 2)) return 0;
  return luaL_error(L, "a <close> variable holds a promise: did you forget to await it?");
}

/* Methods are found in a table, which is fast. Only a miss reaches the function behind it. */
static void explain_unknown_fields(lua_State *L, Runtime *rt) {
  push_metatable(L, rt, TYPE_PROMISE);
  lua_getfield(L, -1, "__index");
  lua_createtable(L, 0, 1);
  push_closure(L, rt, refuse_field, 0);
  lua_setfield(L, -2, "__index");
  lua_setmetatable(L, -2);
  lua_pop(L, 2);
}

void bind_promises(lua_State *L, Runtime *rt) {
  static const luaL_Reg functions[] = {
      {"queueMicrotask", lib_queue_microtask}, {"newError", lib_new_error}, {NULL, NULL}};
  static const luaL_Reg statics[] = {{"new", lib_promise_new},
                                     {"resolve", lib_promise_resolve},
                                     {"reject", lib_promise_reject},
                                     {"try", lib_promise_try},
                                     {"is", lib_promise_is},
                                     {"withResolvers", lib_promise_with_resolvers},
                                     {"all", lib_promise_all},
                                     {"allSettled", lib_promise_all_settled},
                                     {"any", lib_promise_any},
                                     {"race", lib_promise_race},
                                     {NULL, NULL}};
  static const luaL_Reg methods[] = {{"andThen", lib_and_then},
                                     {"catch", lib_catch},
                                     {"finally", lib_finally},
                                     {"status", lib_status},
                                     {"traceback", lib_promise_traceback},
                                     {NULL, NULL}};
  static const luaL_Reg metamethods[] = {
      {"__newindex", refuse_field}, {"__close", refuse_close}, {NULL, NULL}};
  add_functions(L, rt, functions);
  add_namespace(L, rt, "Promise", statics);
  define_type(L, rt, TYPE_PROMISE, "Promise", methods, metamethods);
  explain_unknown_fields(L, rt);
}
