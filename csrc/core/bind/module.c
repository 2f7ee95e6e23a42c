/* The module `microtask.core`. It has a table for each purpose, so a module takes just one. */
#include "../../include/microtask.h"
#include "../loop/loop.h"
#include "bind.h"

static void bind_public(lua_State *L, Runtime *rt) {
  bind_promises(L, rt);
  bind_async(L, rt);
  bind_queues(L, rt);
  bind_realms(L, rt);
  bind_timers(L, rt);
  bind_clocks(L, rt);
  bind_loop(L, rt);
  bind_scopes(L, rt);
  bind_groups(L, rt);
  bind_channels(L, rt);
  lua_pushliteral(L, MT_VERSION);
  lua_setfield(L, -2, "version");
}

static Runtime *open_runtime(lua_State *L) {
  static const struct {
    const char *name;
    void (*bind)(lua_State *L, Runtime *rt);
  } parts[] = {
      {"public", bind_public},        {"modules", bind_modules},     {"driver", bind_driver},
      {"polling", bind_polling},      {"realms", bind_realm_making}, {"observer", bind_observer},
      {"runner", bind_runner},        {"steering", bind_steering},   {"command", bind_command},
      {"coroutine", bind_coroutines}, {"profiler", bind_profiles}};
  Runtime *rt = loop_open(L);
  lua_newtable(L);
  for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
    lua_newtable(L);
    parts[i].bind(L, rt);
    lua_setfield(L, -2, parts[i].name);
  }
  set_root(L, rt, ROOT_MODULE);
  loader_install(L, rt);
  runtime_publish(L, rt);
  return rt;
}

void bind_push_module(lua_State *L) {
  Runtime *rt = runtime_find(L);
  push_root(L, rt != NULL ? rt : open_runtime(L), ROOT_MODULE);
}
