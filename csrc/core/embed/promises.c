/* Promises that scripts settle, as the host hears of them. */
#include "../failure/frames.h"
#include "../promise/node.h"
#include "../realm/watchdog.h"
#include "embed.h"

mt_state mt_promise_state(lua_State *L, int promise) {
  const Node *node = embed_check_type(L, promise, TYPE_PROMISE, __func__);
  if (node->outcome == OUTCOME_PENDING) return MT_PENDING;
  return node->outcome == OUTCOME_REJECTED ? MT_REJECTED : MT_FULFILLED;
}

typedef struct Listener {
  mt_listener function;
  void *data;
} Listener;

/* Upvalue 2 is the Listener, and 3 the promise. */
static int tell_host(lua_State *L) {
  const Listener *listener = lua_touserdata(L, lua_upvalueindex(2));
  bool is_rejected = node_at(L, lua_upvalueindex(3))->outcome == OUTCOME_REJECTED;
  if (is_rejected) {
    failure_push_report(L, upvalue_runtime(L), slot_push(L, lua_upvalueindex(3), PROMISE_RESULT),
                        "");
    lua_remove(L, -2);
  }
  listener->function(L, is_rejected ? MT_REJECTED : MT_FULFILLED, listener->data);
  return 0;
}

void mt_promise_listen(lua_State *L, int promise, mt_listener listener, void *data) {
  promise = lua_absindex(L, promise);
  embed_check_type(L, promise, TYPE_PROMISE, __func__);
  if (listener == NULL) luaL_error(L, "the listener is NULL");
  *(Listener *)lua_newuserdatauv(L, sizeof(Listener), 0) = (Listener){listener, data};
  lua_pushvalue(L, promise);
  push_closure(L, embed_runtime(L), tell_host, 2);
  lua_pushvalue(L, -1);
  embed_call_method(L, promise, "andThen", 2, 0);
  embed_wake_host(L, embed_runtime(L));
}

/* An async call turns any error into a rejection, but a termination must reach the host. */
static int attempt_spawn(lua_State *L, void *unused) {
  (void)unused;
  embed_call(L, NULL, "spawn", lua_gettop(L), 1);
  watchdog_raise_if_terminated(L, embed_runtime(L));
  return 1;
}

mt_status mt_spawn(lua_State *L, int arguments) {
  return embed_try(L, attempt_spawn, NULL, arguments + 1, 1);
}

/* [-0, +0, v] */
static void add_hook(lua_State *L, const char *name, mt_callback hook, void *data) {
  if (hook == NULL) return;
  embed_push_callback(L, hook, data);
  lua_setfield(L, -2, name);
}

void mt_promise_hooks(lua_State *L, const mt_hooks *hooks, void *data) {
  lua_newtable(L);
  add_hook(L, "init", hooks->init, data);
  add_hook(L, "settled", hooks->settled, data);
  add_hook(L, "before", hooks->before, data);
  add_hook(L, "after", hooks->after, data);
  embed_call(L, NULL, "promiseHooks", 1, 1);
}
