#include "../bind/bind.h"
#include "../context/clock_choice.h"
#include "embed.h"

void mt_clock_new(lua_State *L, double rate) {
  embed_runtime(L);
  lua_createtable(L, 0, 1);
  set_number(L, "rate", rate);
  embed_call(L, "Clock", "new", 1, 1);
}

double mt_clock_now(lua_State *L, int clock) {
  embed_call_method(L, clock, "now", 0, 1);
  double now = lua_tonumber(L, -1);
  lua_pop(L, 1);
  return now;
}

/* [-0, +0, v] Either change may make a timer due before the host meant to step. */
static void change_clock(lua_State *L, int clock, const char *method, double number) {
  clock = lua_absindex(L, clock);
  lua_pushnumber(L, number);
  embed_call_method(L, clock, method, 1, 0);
  embed_wake_host(L, embed_runtime(L));
}

void mt_clock_set_rate(lua_State *L, int clock, double rate) {
  change_clock(L, clock, "setRate", rate);
}

void mt_clock_advance(lua_State *L, int clock, double ms) {
  change_clock(L, clock, "advance", ms);
}

mt_status mt_clock_run(lua_State *L, int clock, int arguments, int results) {
  return embed_try_method(L, clock, "run", arguments + 1, results);
}

void mt_realm_set_clock(lua_State *L, int realm, int clock) {
  const Runtime *rt = embed_runtime(L);
  realm = lua_absindex(L, realm);
  if (embed_check_type(L, realm, TYPE_REALM, __func__) == context_state(rt)->main_realm)
    luaL_error(L, "the main realm cannot have a clock of its own");
  check_type(L, rt, (Argument){__func__, lua_absindex(L, clock), 3, NULL}, TYPE_CLOCK);
  lua_pushvalue(L, clock);
  realm_set_clock(L, realm);
}
