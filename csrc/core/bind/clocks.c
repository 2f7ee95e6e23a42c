/* `Clock`, and what the library needs in order to stay off a caller's clock. */
#include "../async/plain_resume.h"
#include "../context/clock_choice.h"
#include "../timer/subclock.h"
#include "bind.h"

/* At an infinite rate, or after an infinite step, no time would be left to tell. */
static double check_finite(lua_State *L, Argument argument) {
  double number = check_duration(L, argument);
  if (isinf(number)) refuse_because(L, argument, "finite number expected, got inf");
  return number;
}

static int lib_clock_new(lua_State *L) {
  static const char *const names[] = {"rate", NULL};
  enum { RATE = 2 };
  Runtime *rt = upvalue_runtime(L);
  check_dot(L, "Clock.new");
  push_options(L, ARGUMENT("Clock.new", 1), names);
  double rate = lua_isnil(L, RATE) ? 1 : check_finite(L, OPTION("Clock.new", RATE, "rate"));
  context_push_clock(L, rt);
  subclock_new(L, rt, rate);
  return 1;
}

static int lib_clock_now(lua_State *L) {
  lua_pushnumber(L, subclock_now(check_self(L, upvalue_runtime(L), TYPE_CLOCK, "now")));
  return 1;
}

static int lib_clock_set_rate(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_self(L, rt, TYPE_CLOCK, "setRate");
  check_no_options(L, METHOD_ARGUMENT("setRate", 3));
  subclock_set_rate(L, rt, 1, check_finite(L, METHOD_ARGUMENT("setRate", 2)));
  return 0;
}

static int lib_clock_advance(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_self(L, rt, TYPE_CLOCK, "advance");
  check_no_options(L, METHOD_ARGUMENT("advance", 3));
  subclock_advance(L, rt, 1, check_finite(L, METHOD_ARGUMENT("advance", 2)));
  return 0;
}

/* The rest of a C function whose stack holds a clock or nil, a callable and its arguments. */
static int call_on_clock(lua_State *L, Runtime *rt) {
  enum { CLOCK = 1, RESTORER, CALLABLE };
  reserve_stack(L, 0);
  context_push_restorer(L, rt, CONTEXT_LOCALS);
  lua_insert(L, RESTORER);
  if (context_state(rt)->has_clocks) context_choose_clock(L, rt, CLOCK, CALLABLE);
  return call_then_restore_locals(L, rt);
}

static int lib_clock_run(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_self(L, rt, TYPE_CLOCK, "run");
  check_callable(L, METHOD_ARGUMENT("run", 2));
  return call_on_clock(L, rt);
}

void bind_clocks(lua_State *L, Runtime *rt) {
  static const luaL_Reg statics[] = {{"new", lib_clock_new}, {NULL, NULL}};
  static const luaL_Reg methods[] = {{"now", lib_clock_now},
                                     {"setRate", lib_clock_set_rate},
                                     {"advance", lib_clock_advance},
                                     {"run", lib_clock_run},
                                     {NULL, NULL}};
  add_namespace(L, rt, "Clock", statics);
  define_type(L, rt, TYPE_CLOCK, "Clock", methods, NULL);
}

static int lib_call_on_program_clock(lua_State *L) {
  check_callable(L, ARGUMENT("callOnProgramClock", 1));
  lua_pushnil(L);
  lua_insert(L, 1);
  return call_on_clock(L, upvalue_runtime(L));
}

static int lib_program_now(lua_State *L) {
  lua_pushnumber(L, program_now(upvalue_runtime(L)));
  return 1;
}

static int lib_is_clock(lua_State *L) {
  lua_pushboolean(L, test_type(L, upvalue_runtime(L), 1, TYPE_CLOCK) != NULL);
  return 1;
}

static int lib_set_realm_clock(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_type(L, rt, ARGUMENT("setRealmClock", 1), TYPE_REALM);
  lua_settop(L, 2);
  if (lua_isnil(L, 2))
    context_push_clock(L, rt);
  else
    check_type(L, rt, ARGUMENT("setRealmClock", 2), TYPE_CLOCK);
  realm_set_clock(L, 1);
  return 0;
}

void bind_clock_choice(lua_State *L, Runtime *rt) {
  static const luaL_Reg functions[] = {{"callOnProgramClock", lib_call_on_program_clock},
                                       {"programNow", lib_program_now},
                                       {"isClock", lib_is_clock},
                                       {"setRealmClock", lib_set_realm_clock},
                                       {NULL, NULL}};
  add_functions(L, rt, functions);
}
