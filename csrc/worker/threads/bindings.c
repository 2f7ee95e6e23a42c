/* The module's functions for a maker, and for a worker itself. */
#include <stdlib.h>
#include <string.h>

#include "threads.h"

#define HANDLE_TYPE "microtask.worker.Handle"
#define MAX_FAREWELL_SIZE 2048

static Worker *check_worker(lua_State *L) {
  Worker *worker = *(Worker **)luaL_checkudata(L, 1, HANDLE_TYPE);
  luaL_argcheck(L, worker != NULL, 1, "it has been released");
  return worker;
}

/* A thread that has said farewell has all but returned, so waiting for it does not block. */
static int threads_release(lua_State *L) {
  Worker **handle = luaL_checkudata(L, 1, HANDLE_TYPE);
  Worker *worker = *handle;
  if (worker == NULL) return 0;
  *handle = NULL;
  workers_lock();
  worker->is_given_up |= lua_toboolean(L, 2);
  if (worker->has_ended) worker_join_locked(worker);
  workers_unlock();
  worker_release(worker);
  return 0;
}

static int threads_start(lua_State *L) {
  lua_Integer id = luaL_checkinteger(L, 1);
  bool is_covered = lua_toboolean(L, 5);
  Worker **handle = lua_newuserdatauv(L, sizeof(Worker *), 0);
  *handle = NULL;
  luaL_setmetatable(L, HANDLE_TYPE);
  Worker *worker = *handle = calloc(1, sizeof *worker);
  if (worker == NULL) return luaL_error(L, "not enough memory");
  worker->holders = 1;
  worker->id = id;
  worker->is_covered = is_covered;
  worker->maker = mt_remote_acquire(L);
  const Worker *own = find_own_worker(L);
  worker->first_maker = own != NULL ? own->first_maker : worker->maker;
  worker->settings = settings_pack(L, 2);
  worker->farewell = message_new(MESSAGE_ENDED, id, MAX_FAREWELL_SIZE);
  if (worker->settings == NULL || worker->farewell == NULL)
    return luaL_error(L, "not enough memory");
  int failure = worker_start(worker);
  return failure == 0 ? 1 : luaL_error(L, "cannot start a worker's thread: %s", strerror(failure));
}

/* A cancellation goes first, since the calls that wait before it may take long. */
static int threads_send(lua_State *L) {
  Worker *worker = check_worker(L);
  Message *message = take_addressed(L, 4);
  workers_lock();
  bool goes_first = message->kind == MESSAGE_CANCEL || worker->first == NULL;
  message->next = goes_first ? worker->first : NULL;
  *(goes_first ? &worker->first : &worker->last->next) = message;
  if (message->next == NULL) worker->last = message;
  bool is_listening = worker->is_listening;
  workers_unlock();
  if (is_listening) worker_ring(worker);
  return 0;
}

static int threads_withdraw(lua_State *L) {
  Worker *worker = check_worker(L);
  lua_Integer id = luaL_checkinteger(L, 2);
  Message **box = push_box(L);
  Message *previous = NULL;
  workers_lock();
  Message *message = worker->first;
  for (; message != NULL && message->id != id; message = message->next) previous = message;
  if (message != NULL) {
    *(previous != NULL ? &previous->next : &worker->first) = message->next;
    if (message == worker->last) worker->last = previous;
  }
  workers_unlock();
  *box = message;
  return message != NULL ? 1 : 0;
}

static int act_locked(lua_State *L, void (*act)(Worker *worker)) {
  Worker *worker = check_worker(L);
  workers_lock();
  act(worker);
  workers_unlock();
  return 0;
}

static int threads_close(lua_State *L) {
  return act_locked(L, worker_close_locked);
}

static int threads_stop(lua_State *L) {
  return act_locked(L, stop_locked);
}

static int threads_note_writes(lua_State *L) {
  check_own_worker(L)->has_writes = true;
  return 0;
}

static int threads_has_writes(lua_State *L) {
  lua_pushboolean(L, check_worker(L)->has_writes);
  return 1;
}

static int end_own_workers(lua_State *L) {
  workers_end(*(mt_remote **)lua_touserdata(L, 1));
  return 0;
}

/* The guard is newer than the runtime, so the state's end reaches it while the remote is good. */
static int threads_listen_as_maker(lua_State *L) {
  lua_settop(L, 1);
  mt_remote *remote = mt_remote_acquire(L);
  mt_remote_release(remote);
  *(mt_remote **)lua_newuserdatauv(L, sizeof(mt_remote *), 0) = remote;
  lua_createtable(L, 0, 1);
  lua_pushcfunction(L, end_own_workers);
  lua_setfield(L, -2, "__gc");
  lua_setmetatable(L, -2);
  luaL_ref(L, LUA_REGISTRYINDEX);
  lua_setfield(L, LUA_REGISTRYINDEX, MAKER_LISTENER);
  return 0;
}

static int threads_listen_as_worker(lua_State *L) {
  Worker *worker = check_own_worker(L);
  lua_settop(L, 1);
  lua_setfield(L, LUA_REGISTRYINDEX, OWN_LISTENER);
  workers_lock();
  worker->is_listening = true;
  for (const Message *message = worker->first; message != NULL; message = message->next)
    worker_ring(worker);
  if (worker->is_closing) worker_ring(worker);
  workers_unlock();
  return 0;
}

/* A worker's own failure has the worker's id. */
static int threads_reply(lua_State *L) {
  Worker *worker = check_own_worker(L);
  Message *message = take_addressed(L, 3);
  bool is_idle = lua_toboolean(L, 4);
  if (message->kind == MESSAGE_FAILED) message->id = worker->id;
  message_post(worker->maker, message);
  if (is_idle) worker_linger(worker);
  return 0;
}

static int threads_count_cores(lua_State *L) {
  long count = os_count_cores();
  lua_pushinteger(L, count > 0 ? count : 1);
  return 1;
}

static const luaL_Reg THREADS_FUNCTIONS[] = {{"pack", threads_pack},
                                             {"unpack", threads_unpack},
                                             {"discard", threads_discard},
                                             {"start", threads_start},
                                             {"send", threads_send},
                                             {"withdraw", threads_withdraw},
                                             {"close", threads_close},
                                             {"stop", threads_stop},
                                             {"noteWrites", threads_note_writes},
                                             {"hasWrites", threads_has_writes},
                                             {"release", threads_release},
                                             {"listenAsMaker", threads_listen_as_maker},
                                             {"listenAsWorker", threads_listen_as_worker},
                                             {"reply", threads_reply},
                                             {"countCores", threads_count_cores},
                                             {NULL, NULL}};

int open_threads(lua_State *L) {
  mt_import(L);
  settings_open(L);
  luaL_newmetatable(L, HANDLE_TYPE);
  lua_pushcfunction(L, threads_release);
  lua_setfield(L, -2, "__gc");
  luaL_newlibtable(L, THREADS_FUNCTIONS);
  mt_push(L, "newError");
  lua_pushliteral(L, "Error");
  lua_pushliteral(L, "");
  lua_call(L, 2, 1);
  lua_getmetatable(L, -1);
  lua_remove(L, -2);
  lua_pushliteral(L, "__restore");
  ports_open(L);
  push_box(L);
  lua_pushnil(L);
  int module = lua_gettop(L) - UPVALUE_COUNT;
  luaL_checkstack(L, 2 * UPVALUE_COUNT, NULL);
  for (int index = 0; index <= UPVALUE_COUNT; index++) lua_pushvalue(L, module + index);
  luaL_setfuncs(L, ports_list_functions(), UPVALUE_COUNT);
  lua_pop(L, 1);
  luaL_setfuncs(L, THREADS_FUNCTIONS, UPVALUE_COUNT);
  luaL_setfuncs(L, transcripts_list_functions(), 0);
  return 1;
}
