/*
 * Stopping a worker whose code spins. A standing hook would halve its speed, and only its own
 * thread may safely set one while it runs. So it is interrupted, and the hook is set meanwhile.
 */
#include "threads.h"

bool stop_here(OsWork *work) {
  Worker *worker = (Worker *)work;
  mt_remote *remote = worker->remote;
  if (!worker->must_stop) return false;
  mt_terminate_in_handler(remote, worker->coroutine);
  return true;
}

void stop_locked(Worker *worker) {
  worker->must_stop = true;
  if (!worker->has_ended && worker->remote != NULL) os_interrupt(worker->thread, &worker->work);
}

/* The upvalues of the next three. A function from `wrap` also has its coroutine. */
#define TRACKED_WORKER lua_upvalueindex(1)
#define TRACKED_FUNCTION lua_upvalueindex(2)
#define TRACKED_COROUTINE lua_upvalueindex(3)

static int resume_tracked(lua_State *L) {
  Worker *worker = lua_touserdata(L, TRACKED_WORKER);
  int coroutine = lua_isnone(L, TRACKED_COROUTINE) ? 1 : TRACKED_COROUTINE;
  luaL_checktype(L, coroutine, LUA_TTHREAD);
  lua_State *outer = atomic_load_explicit(&worker->coroutine, memory_order_relaxed);
  atomic_store_explicit(&worker->coroutine, lua_tothread(L, coroutine), memory_order_relaxed);
  lua_pushvalue(L, TRACKED_FUNCTION);
  lua_insert(L, 1);
  int status = lua_pcall(L, lua_gettop(L) - 1, LUA_MULTRET, 0);
  atomic_store_explicit(&worker->coroutine, outer, memory_order_relaxed);
  if (worker->must_stop) {
    mt_remote *remote = worker->remote;
    mt_terminate_in_handler(remote, L);
  }
  return status == LUA_OK ? lua_gettop(L) : lua_error(L);
}

/* The function that Lua's own `wrap` gives has its coroutine as its one upvalue. */
static int wrap_tracked(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  lua_pushvalue(L, TRACKED_WORKER);
  lua_pushvalue(L, TRACKED_FUNCTION);
  lua_pushvalue(L, 1);
  lua_call(L, 1, 1);
  lua_getupvalue(L, -1, 1);
  lua_pushcclosure(L, resume_tracked, 3);
  return 1;
}

static void replace_function(lua_State *L, Worker *worker, const char *name,
                             lua_CFunction tracked) {
  lua_pushlightuserdata(L, worker);
  lua_getfield(L, -2, name);
  lua_pushcclosure(L, tracked, 2);
  lua_setfield(L, -2, name);
}

void stop_track_coroutines(lua_State *L, Worker *worker) {
  lua_getglobal(L, "coroutine");
  replace_function(L, worker, "resume", resume_tracked);
  replace_function(L, worker, "close", resume_tracked);
  replace_function(L, worker, "wrap", wrap_tracked);
  lua_pop(L, 1);
}
