#include "pool.h"

lua_State *pool_push_new_thread(lua_State *L, Runtime *rt, Node *call) {
  if (++edit_async_state(rt)->threads_made % POOL_LIMIT == 0)
    async_state(rt)->calls_piled_up(L, rt);
  lua_State *thread = lua_newthread(L);
  luaL_checkstack(L, LUA_MINSTACK / 2, NULL);
  thread_list_note_new(L, rt, call);
  return thread;
}

void pool_trim(lua_State *L, Runtime *rt) {
  AsyncState *state = edit_async_state(rt);
  lua_pop(state->idle_stack, state->idle_low_water);
  state->idle_count -= state->idle_low_water;
  state->idle_low_water = state->idle_count;
  thread_list_trim(L, rt);
}
