#include "luv.h"

#include "../system/system.h"

/* These are luv's keys in the registry. */
#define LOOP_TYPE "uv_loop.meta"
#define CONTEXT_KEY "luv_context"

/* libuv aborts if it cannot open the first few, and reports a lack of any further ones. */
#define VITAL_DESCRIPTORS 4

/* [-0, +0, -] luv would finalize the loop that it has failed to make, and use it at a second try.
 */
static void forget_failed_loop(lua_State *L) {
  if (lua_getfield(L, LUA_REGISTRYINDEX, LOOP_TYPE) == LUA_TTABLE) {
    lua_pushnil(L);
    lua_setfield(L, -2, "__gc");
    lua_pushnil(L);
    lua_setfield(L, LUA_REGISTRYINDEX, LOOP_TYPE);
    lua_pushnil(L);
    lua_setfield(L, LUA_REGISTRYINDEX, CONTEXT_KEY);
  }
  lua_pop(L, 1);
}

/*
 * luv 1.44 runs every callback on the Lua thread that opened it. An async call's coroutine is soon
 * suspended or freed, so the main thread opens it. And it stays loaded, since each load takes a key
 * for thread-local data that it never gives back, and it aborts when none is left.
 */
void luv_open(lua_State *L, const Runtime *rt) {
  if (!system_has_free_descriptors(VITAL_DESCRIPTORS))
    luaL_error(L, "cannot load module 'luv': too many open files");
  if (!lua_checkstack(rt->main_thread, LUA_MINSTACK)) luaL_error(L, "not enough memory");
  if (lua_iscfunction(L, -3)) system_keep_loaded(lua_topointer(L, -3));
  lua_xmove(L, rt->main_thread, 3);
  int status = lua_pcall(rt->main_thread, 2, 1, 0);
  lua_xmove(rt->main_thread, L, 1);
  if (status == LUA_OK) return;
  forget_failed_loop(L);
  lua_error(L);
}
