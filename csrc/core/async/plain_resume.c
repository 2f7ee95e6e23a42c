#include "plain_resume.h"

#include "resumption.h"

/* The frame that passes yields on. Above it are the arguments for a leg, and then its results. */
enum { LEG_RUNNER = 1, LEG_THREAD, LEG_CLOSER, LEG_VALUES };

bool is_under_plain_resume(lua_State *L, const Runtime *rt) {
  return lua_isyieldable(L) && enclosing_call(L, rt) == NULL && resumption_of(rt, L) == NULL;
}

/* Closes the coroutine that is its argument, and raises the error that it ends with, if any. */
static int close_legs(lua_State *L) {
  lua_pushcfunction(L, async_state(runtime_find(L))->close_coroutine);
  lua_pushvalue(L, 1);
  lua_call(L, 1, 2);
  return lua_toboolean(L, -2) ? 0 : lua_error(L);
}

/* Resumes its first argument with the rest. Gives whether that has yielded, and the values. */
static int run_leg(lua_State *L) {
  lua_State *thread = lua_tothread(L, 1);
  int count = lua_gettop(L) - 1;
  if (!lua_checkstack(thread, count + 1)) return luaL_error(L, "too many arguments to resume");
  lua_xmove(L, thread, count);
  hook_pass_on(L, runtime_find(L));
  int status = lua_resume(thread, L, count, &count);
  if (status != LUA_OK && status != LUA_YIELD) {
    lua_xmove(thread, L, 1);
    if (lua_status(thread) == status) close_legs(L);
    lua_settop(L, 2);
    return lua_error(L);
  }
  reserve_stack(L, count);
  lua_pushboolean(L, status == LUA_YIELD);
  lua_xmove(thread, L, count);
  return count + 1;
}

/* A thread that had yielded in a closure of the runtime's would look like one that awaits. */
static int yield_arguments(lua_State *L) {
  return lua_yield(L, lua_gettop(L));
}

/* The rest of a call whose coroutine has ended, and left its mark and what `pcall` would give. */
static int take_handed_back(lua_State *L) {
  enum { MARK = LEG_VALUES, HAS_RETURNED };
  return lua_toboolean(L, HAS_RETURNED) ? lua_gettop(L) - HAS_RETURNED : lua_error(L);
}

static int pass_yields_on(lua_State *L, int status, lua_KContext unused) {
  (void)status, (void)unused;
  reserve_stack(L, 0);
  if (has_own_mark(L, LEG_VALUES)) return take_handed_back(L);
  lua_pushvalue(L, LEG_RUNNER);
  lua_pushvalue(L, LEG_THREAD);
  lua_rotate(L, LEG_VALUES, 2);
  lua_call(L, lua_gettop(L) - LEG_VALUES, LUA_MULTRET);
  int count = lua_gettop(L) - LEG_VALUES;
  if (!lua_toboolean(L, LEG_VALUES)) return count;
  reserve_stack(L, 0);
  lua_pushcfunction(L, yield_arguments);
  lua_replace(L, LEG_VALUES);
  lua_callk(L, count, LUA_MULTRET, 0, pass_yields_on);
  return 0;
}

/* The `__close` of LEG_CLOSER. Its upvalues are the function that closes, and the coroutine. */
static int close_if_suspended(lua_State *L) {
  if (lua_status(lua_tothread(L, lua_upvalueindex(2))) != LUA_YIELD) return 0;
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushvalue(L, lua_upvalueindex(2));
  lua_call(L, 1, 0);
  return 0;
}

/* [-3, +3, m] Makes the frame at the bottom, of a runner, a coroutine and what closes that. */
static void insert_leg_frame(lua_State *L) {
  lua_pushvalue(L, -2);
  lua_pushcclosure(L, close_if_suspended, 2);
  lua_createtable(L, 0, 1);
  lua_insert(L, -2);
  lua_setfield(L, -2, "__close");
  lua_pushvalue(L, -1);
  lua_setmetatable(L, -2);
  lua_rotate(L, LEG_RUNNER, LEG_CLOSER);
  lua_toclose(L, LEG_CLOSER);
}

/*
 * The end of the function's own coroutine, whose LEG_THREAD is its caller's. That is suspended if a
 * scheduler has resumed what `coroutine.running` gave the function. Nobody else would ever resume
 * the caller then, so the two change places: this one hands the outcome back, and passes yields on.
 */
static int end_legs(lua_State *L, int status, lua_KContext unused) {
  lua_State *caller = lua_tothread(L, LEG_THREAD);
  bool has_returned = status == LUA_OK || status == LUA_YIELD;
  if (lua_status(caller) != LUA_YIELD)
    return has_returned ? lua_gettop(L) - LEG_CLOSER : lua_error(L);
  reserve_stack(L, 0);
  lua_pushlightuserdata(L, caller);
  lua_pushboolean(L, has_returned);
  lua_rotate(L, LEG_VALUES, 2);
  return pass_yields_on(L, LUA_OK, unused);
}

/*
 * The body of that coroutine, whose upvalue is its caller's. Its arguments are the callable and the
 * callable's. A scheduler that closes this coroutine means to close the caller too.
 */
static int begin_legs(lua_State *L) {
  lua_pushcfunction(L, run_leg);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushcfunction(L, close_legs);
  insert_leg_frame(L);
  return end_legs(L, lua_pcallk(L, lua_gettop(L) - LEG_VALUES, LUA_MULTRET, 0, 0, end_legs), 0);
}

/* [-0, +1, m] */
static void push_leg_function(lua_State *L, Runtime *rt, PushInside push_inside, Index place,
                              lua_CFunction function) {
  lua_pushcfunction(L, function);
  push_inside(L, rt, place, lua_gettop(L));
  lua_replace(L, -2);
}

int call_in_legs(lua_State *L, Runtime *rt, PushInside push_runner, PushInside push_closer) {
  enum { PLACE = 1 };
  reserve_stack(L, 0);
  push_leg_function(L, rt, push_runner, PLACE, run_leg);
  lua_State *thread = lua_newthread(L);
  lua_pushthread(L);
  lua_pushcclosure(L, begin_legs, 1);
  lua_xmove(L, thread, 1);
  push_leg_function(L, rt, push_closer, PLACE, close_legs);
  lua_remove(L, PLACE);
  insert_leg_frame(L);
  return pass_yields_on(L, LUA_OK, 0);
}

/*
 * Its upvalues 2 and 3 are a context and a function, which it calls with that context's values. A
 * restorer would not do, since Lua leaves the variables of a coroutine that has failed open.
 */
static int call_with_locals(lua_State *L) {
  enum { OWN = 1, RESUMERS, FUNCTION };
  Runtime *rt = upvalue_runtime(L);
  lua_pushvalue(L, lua_upvalueindex(2));
  context_push(L, rt);
  lua_pushvalue(L, lua_upvalueindex(3));
  lua_rotate(L, OWN, FUNCTION);
  context_restore_part(L, rt, OWN, CONTEXT_LOCALS);
  int status = lua_pcall(L, lua_gettop(L) - FUNCTION, LUA_MULTRET, 0);
  if (!lua_checkstack(L, HELPER_SLOTS)) {
    lua_settop(L, RESUMERS);
    lua_pushliteral(L, "too many results");
    status = LUA_ERRRUN;
  }
  context_restore_part(L, rt, RESUMERS, CONTEXT_LOCALS);
  return status == LUA_OK ? lua_gettop(L) - RESUMERS : lua_error(L);
}

static void push_with_locals(lua_State *L, Runtime *rt, Index context, Index function) {
  lua_pushvalue(L, context);
  lua_pushvalue(L, function);
  push_closure(L, rt, call_with_locals, 2);
}

int call_then_restore_locals(lua_State *L, Runtime *rt) {
  enum { CONTEXT = 1, RESTORER };
  if (!is_under_plain_resume(L, rt)) return context_call_then_restore(L);
  context_push(L, rt);
  lua_replace(L, CONTEXT);
  context_restore_part(L, rt, push_user_value(L, RESTORER, 1), CONTEXT_LOCALS);
  lua_pop(L, 1);
  lua_remove(L, RESTORER);
  return call_in_legs(L, rt, push_with_locals, push_with_locals);
}
