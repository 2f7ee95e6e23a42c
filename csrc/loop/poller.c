#include "poller.h"

#include "../core/context.h"
#include "system.h"

/* [-0, +0, e] */
static bool find_poller(lua_State *L, Runtime *rt) {
  if (rt->loop->has_poller) return true;
  Index top = lua_gettop(L);
  if (lua_getfield(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE) == LUA_TTABLE &&
      lua_getfield(L, -1, "luv") == LUA_TTABLE &&
      loop_push_slot(L, rt, LOOP_FIND_POLLER) == LUA_TFUNCTION) {
    lua_call(L, 0, 0);
  }
  lua_settop(L, top);
  return rt->loop->has_poller;
}

bool poller_push_function(lua_State *L, Runtime *rt, const char *name) {
  if (!rt->loop->has_poller) return false;
  loop_push_slot(L, rt, LOOP_POLLER);
  lua_getfield(L, -1, name);
  lua_remove(L, -2);
  return true;
}

bool poller_is_alive(lua_State *L, Runtime *rt) {
  if (!find_poller(L, rt)) return false;
  poller_push_function(L, rt, "isAlive");
  lua_call(L, 0, 1);
  bool is_alive = lua_toboolean(L, -1);
  lua_pop(L, 1);
  return is_alive;
}

void poller_wait(lua_State *L, Runtime *rt, double ms) {
  if (!find_poller(L, rt)) {
    if (ms > 0) system_wait(ms);
    return;
  }
  poller_push_function(L, rt, "poll");
  lua_pushnumber(L, ms);
  const char *barrier = rt->barrier;
  rt->barrier = "a luv callback";
  rt->loop->is_poller_woken = ms <= 0;
  rt->features |= FEATURE_POLLING;
  int status = lua_pcall(L, 1, 0, 0);
  rt->features &= ~(unsigned)FEATURE_POLLING;
  rt->barrier = barrier;
  context_reset(L, rt);
  if (status != LUA_OK) lua_error(L);
}

void poller_wake(lua_State *L, Runtime *rt) {
  if (rt->loop->is_poller_woken) return;
  rt->loop->is_poller_woken = true;
  poller_push_function(L, rt, "wake");
  lua_call(L, 0, 0);
}
