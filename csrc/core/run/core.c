#include "core.h"

#include "../async/cancel.h"
#include "../async/pool.h"
#include "../base/errors.h"
#include "../base/stack_walk.h"
#include "../failure/events.h"
#include "../failure/failure.h"
#include "../promise/combinators.h"
#include "../promise/job.h"
#include "../realm/realm.h"
#include "../timer/task.h"
#include "loose.h"
#include "repair.h"

/* [-0, +0, m] A sentinel is garbage from the start, so the next collection finalizes it. */
static void drop_sentinel(lua_State *L, Runtime *rt) {
  push_object(L, rt, TYPE_SENTINEL, 0, 0);
  lua_pop(L, 1);
}

static int after_collection(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  if (rt->closed) return 0;
  drop_sentinel(L, rt);
  queues_shrink(L, rt);
  loose_after_collection(L, rt);
  pool_trim(L, rt);
  context_uninstall_metatable(L, rt);
  job_forget_function_context(L, rt);
  return 0;
}

static void watch_collector(lua_State *L, Runtime *rt) {
  push_metatable(L, rt, TYPE_SENTINEL);
  push_closure(L, rt, after_collection, 0);
  lua_setfield(L, -2, "__gc");
  lua_pop(L, 1);
  drop_sentinel(L, rt);
}

static void open_main_realm(lua_State *L, Runtime *rt) {
  Index queue = lua_gettop(L) + 1;
  rt->default_queue = queue_new(L, rt, POLICY_AUTO);
  lua_pushliteral(L, "main");
  lua_pushglobaltable(L);
  Realm *main_realm = realm_new(L, rt, queue + 1, queue, queue + 2);
  set_root(L, rt, ROOT_MAIN_REALM);

  rt->main_realm = main_realm;
  contexts_open(L, rt);

  lua_pushliteral(L, "closed");
  realm_new(L, rt, queue + 3, queue, queue + 2)->is_closed = true;
  push_error(L, rt, "AbortError", "the realm was closed");
  failure_wrap(L);
  cancel_scope(L, rt, push_user_value(L, queue + 4, REALM_SCOPE), queue + 5);
  lua_settop(L, queue + 4);
  set_root(L, rt, ROOT_CLOSED_REALM);

  lua_settop(L, queue);
  lua_getiuservalue(L, queue, QUEUE_RING);
  move_to_scratch(L, rt, SCRATCH_RING);
  set_root(L, rt, ROOT_DEFAULT_QUEUE);
}

Runtime *core_open(lua_State *L, const Upcalls *upcalls) {
  reserve_stack(L, 0);
  Runtime *rt = runtime_new(L, upcalls);
  callbacks_open(rt);
  stack_walk_open(L, rt);
  errors_open(L, rt);
  failures_open(L, rt);
  events_open(L, rt);
  combinators_open(L, rt);
  pool_open(L, rt);
  repairs_open(L, rt);
  tasks_open(L, rt);
  open_main_realm(L, rt);
  watch_collector(L, rt);
  return rt;
}
