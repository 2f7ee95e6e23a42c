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

/* A thread that is stuck in C would never give back the messages that channels lend to it. */
void stop_locked(Worker *worker) {
  worker->must_stop = true;
  if (worker->has_ended || worker->remote == NULL) return;
  ports_evict_locked(worker->remote, &worker->unsent);
  os_interrupt(worker->thread, &worker->work);
}

/*
 * A hook belongs to one coroutine, so the running one must be known. The functions below note it,
 * and call Lua's own as plain C functions. A `lua_call` would count against the limit on nested C
 * calls, and would change the names and the places that errors give.
 */
typedef struct Tracker {
  Worker *worker;
  lua_CFunction create, resume, close;
} Tracker;

/* As in Lua's own `wrap`, the first upvalue is the coroutine, where there is one. */
#define WRAPPED_COROUTINE lua_upvalueindex(1)
#define TRACKER lua_upvalueindex(2)

/* The first argument is the coroutine. `enter` must not raise while it runs. */
static int enter_tracked(lua_State *L, Worker *worker, lua_CFunction enter) {
  lua_State *outer = atomic_load_explicit(&worker->coroutine, memory_order_relaxed);
  atomic_store_explicit(&worker->coroutine, lua_tothread(L, 1), memory_order_relaxed);
  int results = enter(L);
  atomic_store_explicit(&worker->coroutine, outer, memory_order_relaxed);
  if (worker->must_stop) {
    mt_remote *remote = worker->remote;
    mt_terminate_in_handler(remote, L);
  }
  return results;
}

static int resume_tracked(lua_State *L) {
  const Tracker *tracker = lua_touserdata(L, TRACKER);
  if (!lua_isthread(L, 1)) return tracker->resume(L);
  return enter_tracked(L, tracker->worker, tracker->resume);
}

/* Lua's `close` does not return for a coroutine that is running, or that has resumed another. */
static int close_tracked(lua_State *L) {
  const Tracker *tracker = lua_touserdata(L, TRACKER);
  lua_State *coroutine = lua_tothread(L, 1);
  lua_Debug frame;
  if (coroutine == NULL || (lua_status(coroutine) == LUA_OK && lua_getstack(coroutine, 0, &frame)))
    return tracker->close(L);
  return enter_tracked(L, tracker->worker, tracker->close);
}

/* Lua's own raises the coroutine's error, which would leave no chance to note that it has ended. */
static int resume_wrapped(lua_State *L) {
  const Tracker *tracker = lua_touserdata(L, TRACKER);
  lua_pushvalue(L, WRAPPED_COROUTINE);
  lua_insert(L, 1);
  int results = enter_tracked(L, tracker->worker, tracker->resume);
  if (lua_toboolean(L, -results)) return results - 1;
  int status = lua_status(lua_tothread(L, 1));
  if (status != LUA_OK && status != LUA_YIELD) enter_tracked(L, tracker->worker, tracker->close);
  if (status != LUA_ERRMEM && lua_type(L, -1) == LUA_TSTRING) {
    luaL_where(L, 1);
    lua_insert(L, -2);
    lua_concat(L, 2);
  }
  return lua_error(L);
}

static int wrap_tracked(lua_State *L) {
  const Tracker *tracker = lua_touserdata(L, TRACKER);
  tracker->create(L);
  lua_pushvalue(L, TRACKER);
  lua_pushcclosure(L, resume_wrapped, 2);
  return 1;
}

/* [-0, +0, e] */
static lua_CFunction get_function(lua_State *L, int library, const char *name) {
  lua_getfield(L, library, name);
  lua_CFunction function = lua_tocfunction(L, -1);
  lua_pop(L, 1);
  return function;
}

void stop_track_coroutines(lua_State *L, Worker *worker) {
  static const luaL_Reg functions[] = {
      {"resume", resume_tracked}, {"close", close_tracked}, {"wrap", wrap_tracked}, {NULL, NULL}};
  lua_getglobal(L, "coroutine");
  int library = lua_gettop(L);
  lua_pushnil(L);
  Tracker *tracker = lua_newuserdatauv(L, sizeof *tracker, 0);
  tracker->worker = worker;
  tracker->create = get_function(L, library, "create");
  tracker->resume = get_function(L, library, "resume");
  tracker->close = get_function(L, library, "close");
  luaL_setfuncs(L, functions, 2);
  lua_pop(L, 1);
}
