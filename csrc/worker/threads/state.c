/* The life of a worker's Lua state. `microtask.worker.main` does the rest. */
#include <lualib.h>
#include <string.h>

#include "threads.h"

/* SIGQUIT's report numbers the threads, to tell two workers of one module apart. */
static atomic_uint started_count;

static int open_and_serve(lua_State *L) {
  Worker *worker = lua_touserdata(L, 1);
  lua_setfield(L, LUA_REGISTRYINDEX, OWN_WORKER);
  /* As `lua5.4` does, and with the same pause while the libraries, which all stay, are loaded. */
  lua_gc(L, LUA_GCSTOP);
  luaL_openlibs(L);
  settings_apply(L, worker);
  int name = lua_gettop(L) - 2;
#ifdef MT_MODULE
  mt_import(L);
#else
  mt_open(L);
#endif
  lua_getglobal(L, "require");
  lua_pushliteral(L, "microtask.worker.main");
  lua_call(L, 1, 1);
  lua_gc(L, LUA_GCRESTART);
  lua_gc(L, LUA_GCGEN, 0, 0);
  worker->remote = mt_remote_acquire(L);
  os_allow_interrupts(&worker->work, true);
  lua_insert(L, name);
  lua_pushboolean(L, worker->is_covered);
  lua_pushinteger(L, atomic_fetch_add(&started_count, 1) + 1);
  lua_call(L, 5, 0);
  return 0;
}

static void note_failure(Message *farewell, const char *text) {
  size_t size = strlen(text);
  farewell->size = size < farewell->capacity ? size : farewell->capacity;
  memcpy(farewell->bytes, text, farewell->size);
}

static int recover_state(lua_State *L) {
  mt_recover(L);
  return 0;
}

void state_run(Worker *worker) {
  lua_State *L = luaL_newstate();
  if (L == NULL) {
    note_failure(worker->farewell, "not enough memory");
    return;
  }
  lua_pushcfunction(L, open_and_serve);
  lua_pushlightuserdata(L, worker);
  int status = lua_pcall(L, 1, 0, 0);
  os_allow_interrupts(&worker->work, false);
  if (status != LUA_OK) {
    note_failure(worker->farewell,
                 lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "it failed");
  }
  if (atomic_exchange(&worker->must_stop, false) && worker->remote != NULL) {
    lua_pushcfunction(L, recover_state);
    lua_pcall(L, 0, 0, 0);
  }
  lua_close(L);
}
