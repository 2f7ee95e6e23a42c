#include "../context/belongings.h"
#include "../promise/job.h"
#include "../run/checkpoint.h"
#include "../run/recovery.h"
#include "bind.h"

static const char *const POLICY_NAMES[] = {"auto", "explicit", "scoped", NULL};

static int lib_queue_new(lua_State *L) {
  static const char *const options[] = {"policy", NULL};
  push_options(L, ARGUMENT("Queue.new", 1), options);
  Argument policy = OPTION("Queue.new", 2, "policy");
  queue_new(L, upvalue_runtime(L),
            lua_isnil(L, 2) ? POLICY_AUTO : (Policy)check_choice(L, policy, POLICY_NAMES));
  return 1;
}

static Queue *check_queue(lua_State *L, const char *method) {
  return check_self(L, upvalue_runtime(L), TYPE_QUEUE, method);
}

static int lib_queue_policy(lua_State *L) {
  lua_pushstring(L, POLICY_NAMES[check_queue(L, "policy")->policy]);
  return 1;
}

static int lib_queue_set_policy(lua_State *L) {
  check_queue(L, "setPolicy");
  int policy = check_choice(L, METHOD_ARGUMENT("setPolicy", 2), POLICY_NAMES);
  queue_set_policy(L, upvalue_runtime(L), 1, (Policy)policy);
  return 0;
}

static int lib_queue_enqueue(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_queue(L, "enqueue");
  check_callable(L, METHOD_ARGUMENT("enqueue", 2));
  job_push_callback(L, rt, 2);
  queue_push(L, rt, 1, lua_gettop(L));
  return 0;
}

static int lib_queue_checkpoint(lua_State *L) {
  check_queue(L, "checkpoint");
  lua_pushinteger(L, checkpoint_by_hand(L, upvalue_runtime(L), 1));
  return 1;
}

static int lib_queue_run_one(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_queue(L, "runOne");
  lua_pushboolean(L, checkpoint_run_by_hand(L, rt, 1, true) > 0);
  return 1;
}

static int lib_guard_close(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_self(L, rt, TYPE_GUARD, "close");
  guard_close(L, rt, 1);
  return 0;
}

/* [-0, +1, e] A guard that a closed realm has left open would hold the queue for ever. */
static void open_guard(lua_State *L, GuardKind kind) {
  Runtime *rt = upvalue_runtime(L);
  guard_open(L, rt, 1, kind);
  if (!current_context(rt)->is_in_realm) return;
  push_closure(L, rt, lib_guard_close, 0);
  realm_own(L, rt, lua_gettop(L) - 1, lua_gettop(L), 0);
  lua_pop(L, 1);
}

static int lib_queue_scope(lua_State *L) {
  static const char *const options[] = {"run", NULL};
  check_queue(L, "scope");
  push_options(L, METHOD_ARGUMENT("scope", 2), options);
  if (!lua_isnil(L, 3) && !lua_isboolean(L, 3)) {
    refuse_argument(L, (Argument){"scope", 3, 1, NULL}, "boolean for 'run'");
  }
  bool runs = lua_isnil(L, 3) || lua_toboolean(L, 3);
  open_guard(L, runs ? GUARD_RUNNING_SCOPE : GUARD_INERT);
  return 1;
}

static int lib_queue_suppress(lua_State *L) {
  check_queue(L, "suppress");
  open_guard(L, GUARD_SUPPRESSION);
  return 1;
}

static int lib_queue_on_completed(lua_State *L) {
  check_queue(L, "onCompleted");
  check_callable(L, METHOD_ARGUMENT("onCompleted", 2));
  realm_push_listener(L, upvalue_runtime(L), 2);
  queue_listen(L, upvalue_runtime(L), 1, lua_gettop(L));
  return 1;
}

static int lib_queue_terminate(lua_State *L) {
  check_queue(L, "terminate");
  recovery_terminate_queue(L, upvalue_runtime(L), 1);
  return 0;
}

static int lib_queue_stats(lua_State *L) {
  const Queue *queue = check_queue(L, "stats");
  lua_createtable(L, 0, 3);
  set_integer(L, "size", queue->ring.size);
  set_integer(L, "capacity", queue->ring.capacity);
  set_integer(L, "finished", queue->finished);
  return 1;
}

void bind_queues(lua_State *L, Runtime *rt) {
  static const luaL_Reg statics[] = {{"new", lib_queue_new}, {NULL, NULL}};
  static const luaL_Reg methods[] = {{"policy", lib_queue_policy},
                                     {"setPolicy", lib_queue_set_policy},
                                     {"enqueue", lib_queue_enqueue},
                                     {"checkpoint", lib_queue_checkpoint},
                                     {"runOne", lib_queue_run_one},
                                     {"scope", lib_queue_scope},
                                     {"suppress", lib_queue_suppress},
                                     {"onCompleted", lib_queue_on_completed},
                                     {"terminate", lib_queue_terminate},
                                     {"stats", lib_queue_stats},
                                     {NULL, NULL}};
  static const luaL_Reg guard[] = {{"close", lib_guard_close}, {NULL, NULL}};
  static const luaL_Reg guard_meta[] = {{"__close", lib_guard_close}, {NULL, NULL}};
  add_namespace(L, rt, "Queue", statics);
  define_type(L, rt, TYPE_QUEUE, "Queue", methods, NULL);
  define_type(L, rt, TYPE_GUARD, "Guard", guard, guard_meta);
  push_root(L, rt, ROOT_DEFAULT_QUEUE);
  lua_setfield(L, -2, "defaultQueue");
}
