#include "core.h"

#include "../async/cancel.h"
#include "../async/pool.h"
#include "../async/scope_work.h"
#include "../base/errors.h"
#include "../base/stack_walk.h"
#include "../context/ownership.h"
#include "../failure/events.h"
#include "../failure/failure.h"
#include "../promise/combinators.h"
#include "../promise/job.h"
#include "../realm/memory_alarm.h"
#include "../realm/realm.h"
#include "../realm/usage.h"
#include "../realm/watchdog.h"
#include "../sync/aside.h"
#include "../timer/task.h"
#include "long_task.h"
#include "loose.h"

/* [-0, +0, m] A sentinel is garbage from the start, so the next collection finalizes it. */
static void drop_sentinel(lua_State *L, Runtime *rt) {
  push_root(L, rt, ROOT_SENTINELS);
  lua_newuserdatauv(L, 0, 0);
  lua_pushvalue(L, -1);
  lua_pushboolean(L, true);
  lua_rawset(L, -4);
  push_metatable(L, rt, TYPE_SENTINEL);
  lua_setmetatable(L, -2);
  lua_pop(L, 2);
}

void core_keep_watching_collector(lua_State *L, Runtime *rt) {
  push_root(L, rt, ROOT_SENTINELS);
  if (UNLIKELY(pop_is_empty(L))) drop_sentinel(L, rt);
}

/*
 * This runs on whichever coroutine has set off the collector, so it reserves no stack unless it has
 * work to do. A doubled stack is a large block, for which glibc gives up its lists of small ones.
 */
static int after_collection(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  if (rt->closed) return 0;
  AccountId payer = ledger_suspend(rt);
  drop_sentinel(L, rt);
  queues_shrink(L, rt);
  loose_after_collection(L, rt);
  pool_trim(L, rt);
  context_uninstall_metatable(L, rt);
  job_forget_function_context(L, rt);
  if (rt->ledger != NULL) {
    memory_keep_watching_cycles(L, rt);
    memory_after_collection(L, rt);
  }
  ledger_resume(rt, payer);
  return 0;
}

static void watch_collector(lua_State *L, Runtime *rt) {
  push_metatable(L, rt, TYPE_SENTINEL);
  push_closure(L, rt, after_collection, 0);
  lua_setfield(L, -2, "__gc");
  lua_pop(L, 1);
  push_weak_table(L, "k");
  set_root(L, rt, ROOT_SENTINELS);
  drop_sentinel(L, rt);
}

/* [-0, +0, -] */
static void follow_realm(lua_State *L, Runtime *rt) {
  usage_follow_context(rt);
  watchdog_follow_context(L, rt);
  if (rt->ledger != NULL) memory_follow_context(L, rt);
}

/* [-0, +0, m] Also makes the realm that stands for each closed one that has been collected. */
static void open_realms(lua_State *L, Runtime *rt) {
  Index queue = lua_gettop(L) + 1;
  Index globals = queue + 1;
  Index name = queue + 2;
  Index realm = queue + 3;
  push_root(L, rt, ROOT_DEFAULT_QUEUE);
  lua_pushglobaltable(L);
  lua_pushliteral(L, "main");
  realm_new(L, rt, name, queue, globals);
  contexts_open(L, rt, follow_realm);
  usage_follow_context(rt);

  lua_pop(L, 1);
  lua_pushliteral(L, "closed");
  realm_new(L, rt, name, queue, globals)->is_closed = true;
  push_error(L, rt, "AbortError", "the realm was closed");
  failure_wrap(L);
  cancel_scope(L, rt, push_user_value(L, realm, REALM_SCOPE), realm + 1);
  lua_settop(L, realm);
  realm_set_closed_stand_in(L, rt);
  lua_settop(L, queue - 1);
}

Runtime *core_open(lua_State *L, size_t size, BatchEnded batch_ended) {
  reserve_stack(L, 0);
  Runtime *rt = runtime_new(L, size);
  callbacks_open(rt);
  stack_walk_open(L, rt);
  errors_open(L, rt);
  ownership_open(L, rt);
  failures_open(L, rt);
  events_open(L, rt);
  promises_open(L, rt,
                (PromiseUpcalls){.member_settled = member_leave,
                                 .member_follows_thenable = member_follows_thenable,
                                 .promise_wanted = loose_tighten,
                                 .operation_wanted = aside_rejoin});
  queues_open(L, rt);
  combinators_open(L, rt);
  tasks_open(L, rt, scope_count_task);
  async_open(L, rt, loose_search);
  sync_open(L, rt);
  open_realms(L, rt);
  edit_run_state(rt)->batch_ended = batch_ended;
  set_starvation_jobs(rt, 100000);
  set_long_task_ms(rt, 50);
  blame_open(L, rt);
  watch_collector(L, rt);
  return rt;
}
