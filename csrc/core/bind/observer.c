/* What promise hooks, the tracer and `dump` are built on. */
#include "../async/activation.h"
#include "../context/name.h"
#include "../debug/job_source.h"
#include "../debug/steps.h"
#include "../debug/waiting.h"
#include "../failure/events.h"
#include "../failure/failure.h"
#include "../failure/frames.h"
#include "../promise/promise.h"
#include "../timer/clock.h"
#include "bind.h"

static int lib_observe(lua_State *L) {
  static const char *const names[] = {"init", "settled", "before", "after", "step", NULL};
  int event = EVENT_INIT + check_choice(L, ARGUMENT("observe", 1), names);
  check_callable(L, ARGUMENT("observe", 2));
  lua_settop(L, 2);
  if (event == EVENT_STEP) steps_add_details(L, upvalue_runtime(L));
  events_listen(L, upvalue_runtime(L), (Event)event, 2);
  return 1;
}

static int lib_tell(lua_State *L) {
  observe_event(L, upvalue_runtime(L), EVENT_STEP, lua_gettop(L));
  return 0;
}

static int lib_marked_source(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  const Node *promise = test_promise(L, rt, 1);
  reserve_stack(L, 0);
  mark_chunk_names(rt, true);
  if (promise != NULL && promise->outcome == OUTCOME_REJECTED)
    failure_push_place(L, rt, slot_push(L, 1, PROMISE_RESULT));
  else
    push_source_of_caller(L, rt);
  mark_chunk_names(rt, false);
  return 1;
}

static int lib_function_of(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  bool is_node = test_promise(L, rt, 1) != NULL || test_type(L, rt, 1, TYPE_GENERATOR) != NULL;
  reserve_stack(L, 0);
  lua_State *thread =
      is_node && is_one_of(node_at(L, 1), COROUTINE_KINDS) ? call_thread(L, 1) : NULL;
  if (thread == NULL) return 0;
  mark_chunk_names(rt, true);
  push_source_of_outermost(L, rt, thread);
  mark_chunk_names(rt, false);
  return 1;
}

static int lib_name_of(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  if (lua_isnone(L, 1))
    context_push(L, rt);
  else if (test_promise(L, rt, 1) != NULL)
    node_push_context(L, rt, 1);
  else
    push_root(L, rt, ROOT_DEFAULT_CONTEXT);
  context_push_name(L, rt);
  return 2;
}

/* `status` tells the runtime that the program has come for a result, and so spends a permit. */
static int lib_peek(lua_State *L) {
  enum { PROMISE = 1, RESULT, MAX_VALUES = 4 };
  const Node *promise = test_promise(L, upvalue_runtime(L), PROMISE);
  if (promise == NULL || promise->outcome == OUTCOME_PENDING) return 0;
  lua_settop(L, PROMISE);
  slot_get(L, PROMISE, PROMISE_RESULT);
  lua_pushstring(L, promise->outcome == OUTCOME_REJECTED ? "rejected" : "fulfilled");
  if (promise->outcome == OUTCOME_REJECTED) lua_getiuservalue(L, RESULT, FAILURE_REASON);
  if (promise->outcome == OUTCOME_ONE_VALUE) lua_pushvalue(L, RESULT);
  if (promise->outcome == OUTCOME_VALUES) {
    bool is_counted = lua_rawgeti(L, RESULT, 0) != LUA_TNIL;
    lua_Integer count = is_counted ? lua_tointeger(L, -1) : (lua_Integer)lua_rawlen(L, RESULT);
    lua_pop(L, 1);
    for (int i = 1; i <= count && i <= MAX_VALUES; i++) lua_rawgeti(L, RESULT, i);
  }
  return lua_gettop(L) - RESULT;
}

static int lib_failure_of(lua_State *L) {
  const Node *promise = test_promise(L, upvalue_runtime(L), 1);
  if (promise == NULL || promise->outcome != OUTCOME_REJECTED) return 0;
  slot_get(L, 1, PROMISE_RESULT);
  return 1;
}

static int lib_virtual_now(lua_State *L) {
  const Clock *clock = &timer_state(upvalue_runtime(L))->program_clock;
  if (!clock->is_virtual) return 0;
  lua_pushnumber(L, clock->virtual_now);
  return 1;
}

static int lib_waiting_calls(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  mark_chunk_names(rt, lua_toboolean(L, 1));
  waiting_push_calls(L, rt);
  mark_chunk_names(rt, false);
  return 1;
}

static int lib_top_level_wait(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  mark_chunk_names(rt, true);
  int count = waiting_push_top_level(L, rt);
  mark_chunk_names(rt, false);
  return count;
}

static int lib_scope_facts(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_type(L, rt, ARGUMENT("scopeFacts", 1), TYPE_SCOPE);
  waiting_push_scope_facts(L, rt, 1);
  return 1;
}

/* Upvalue 1 is the listener, and 2 the function. */
static int call_tapped(lua_State *L) {
  int count = lua_gettop(L);
  reserve_stack(L, count);
  lua_pushvalue(L, lua_upvalueindex(1));
  for (Index argument = 1; argument <= count; argument++) lua_pushvalue(L, argument);
  lua_call(L, count, 0);
  /* A plain C function can run in this very frame, and its errors then name the caller's line. */
  lua_CFunction function = lua_tocfunction(L, lua_upvalueindex(2));
  if (function != NULL && lua_getupvalue(L, lua_upvalueindex(2), 1) == NULL) return function(L);
  lua_settop(L, count);
  lua_pushvalue(L, lua_upvalueindex(2));
  lua_insert(L, 1);
  lua_call(L, count, LUA_MULTRET);
  return lua_gettop(L);
}

static int lib_tap(lua_State *L) {
  lua_settop(L, 2);
  lua_pushcclosure(L, call_tapped, 2);
  return 1;
}

void bind_observer(lua_State *L, Runtime *rt) {
  static const luaL_Reg functions[] = {{"observe", lib_observe},
                                       {"tell", lib_tell},
                                       {"tap", lib_tap},
                                       {"markedSource", lib_marked_source},
                                       {"functionOf", lib_function_of},
                                       {"nameOf", lib_name_of},
                                       {"peek", lib_peek},
                                       {"failureOf", lib_failure_of},
                                       {"virtualNow", lib_virtual_now},
                                       {"waitingCalls", lib_waiting_calls},
                                       {"topLevelWait", lib_top_level_wait},
                                       {"scopeFacts", lib_scope_facts},
                                       {NULL, NULL}};
  add_functions(L, rt, functions);
}
