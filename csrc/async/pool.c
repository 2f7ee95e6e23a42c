#include "pool.h"

#define MIN_ENTRY_LIMIT 64

void pool_open(lua_State *L, Runtime *rt) {
  rt->scratch = lua_newthread(L);
  set_root(L, rt, ROOT_SCRATCH);
  if (!lua_checkstack(rt->scratch, POOL_LIMIT + LUA_MINSTACK)) luaL_error(L, "not enough memory");
  lua_settop(rt->scratch, SCRATCH_TASKS);
}

/* [-0, +0, m] Moves the list of all threads to a new table, without those that were collected. */
static void compact_threads(lua_State *L, Runtime *rt) {
  push_weak_table(L, "v");
  push_root(L, rt, ROOT_THREADS);
  lua_Integer live = 0;
  for (lua_Integer i = 1; i <= rt->thread_entries; i++) {
    if (lua_rawgeti(L, -1, i) == LUA_TNIL)
      lua_pop(L, 1);
    else
      lua_rawseti(L, -3, ++live);
  }
  lua_pop(L, 1);
  set_root(L, rt, ROOT_THREADS);
  rt->thread_entries = live;
  rt->thread_entry_limit = 2 * live;
}

lua_State *pool_push_new_thread(lua_State *L, Runtime *rt) {
  reserve_stack(L, 0);
  if (rt->thread_entries > rt->thread_entry_limit + MIN_ENTRY_LIMIT) compact_threads(L, rt);
  lua_State *thread = lua_newthread(L);
  push_root(L, rt, ROOT_THREADS);
  lua_pushvalue(L, -2);
  lua_rawseti(L, -2, rt->thread_entries + 1);
  rt->thread_entries++;
  lua_pop(L, 1);
  return thread;
}

static lua_Integer count_live_threads(lua_State *L, Runtime *rt) {
  lua_Integer live = 0;
  push_root(L, rt, ROOT_THREADS);
  for (lua_Integer i = 1; i <= rt->thread_entries; i++) {
    live += lua_rawgeti(L, -1, i) != LUA_TNIL;
    lua_pop(L, 1);
  }
  lua_pop(L, 1);
  return live;
}

void pool_trim(lua_State *L, Runtime *rt) {
  lua_pop(rt->scratch, rt->idle_low_water);
  rt->idle_count -= rt->idle_low_water;
  rt->idle_low_water = rt->idle_count;
  if (rt->thread_entries <= 2 * (lua_Integer)POOL_LIMIT) return;
  if (count_live_threads(L, rt) < rt->thread_entries / 4) compact_threads(L, rt);
}
