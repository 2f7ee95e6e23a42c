#include "pool.h"

void pool_open(lua_State *L, Runtime *rt) {
  rt->scratch = lua_newthread(L);
  set_root(L, rt, ROOT_SCRATCH);
  if (!lua_checkstack(rt->scratch, POOL_LIMIT + LUA_MINSTACK)) luaL_error(L, "not enough memory");
  lua_settop(rt->scratch, SCRATCH_TASKS);
}

lua_State *pool_push_new_thread(lua_State *L, Runtime *rt, Node *call) {
  if (++rt->threads_made % POOL_LIMIT == 0) rt->upcalls->calls_piled_up(L, rt);
  lua_State *thread = lua_newthread(L);
  luaL_checkstack(L, LUA_MINSTACK / 2, NULL);
  thread_list_note_new(L, rt, call);
  return thread;
}

void pool_trim(lua_State *L, Runtime *rt) {
  lua_pop(rt->scratch, rt->idle_low_water);
  rt->idle_count -= rt->idle_low_water;
  rt->idle_low_water = rt->idle_count;
  thread_list_trim(L, rt);
}
