#include "../include/microtask.h"
#include "../loop/loop.h"
#include "bind.h"

static Runtime *open_runtime(lua_State *L) {
  Runtime *rt = loop_open(L);
  lua_newtable(L);
  bind_promises(L, rt);
  bind_async(L, rt);
  bind_queues(L, rt);
  bind_realms(L, rt);
  bind_timers(L, rt);
  bind_loop(L, rt);
  bind_scopes(L, rt);
  bind_groups(L, rt);
  bind_channels(L, rt);
  bind_support(L, rt);
  bind_command(L, rt);
  lua_pushliteral(L, MT_VERSION);
  lua_setfield(L, -2, "version");
  set_root(L, rt, ROOT_MODULE);
  runtime_publish(L, rt);
  return rt;
}

int luaopen_microtask_core(lua_State *L) {
  luaL_checkversion(L);
  Runtime *rt = runtime_find(L);
  push_root(L, rt != NULL ? rt : open_runtime(L), ROOT_MODULE);
  return 1;
}
