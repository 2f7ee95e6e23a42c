/*
 * The watchdog can only raise an error in whatever is running. The realm may also have queued more
 * of the same work, so once that error has reached a job's or a realm call's end, its waiting jobs
 * are dropped. A call whose job is dropped is unwound, so that it gives back what it holds.
 */
#include "recovery.h"

#include "../async/relevance.h"
#include "../async/resume.h"
#include "../base/stack_walk.h"
#include "../context/belongings.h"
#include "../failure/origin.h"
#include "../promise/job.h"
#include "../realm/memory_limit.h"
#include "../realm/realm.h"
#include "../realm/watchdog.h"
#include "../sync/receipt.h"
#include "../sync/semaphore.h"
#include "../timer/task.h"

/* The stack of `drop_jobs`. */
enum { DROP_REALM = 1, DROP_FAILURE, DROP_QUEUE, DROP_RING, DROP_JOB };

/* [-0, +0, m] Other jobs only pass on a result, which a caller outside the realm may wait for. */
static bool runs_users_code(lua_State *L, const Node *node) {
  if (resumes_call(node)) return true;
  job_push_handler(L, DROP_JOB);
  bool is_users = !lua_isnil(L, -1) && !is_essential(L, -1);
  lua_pop(L, 1);
  return is_users;
}

/*
 * [-0, +?, e] The call that the job would have resumed gets the failure instead. None of the user's
 * code gets to run, but the library's `__close` handlers do, so that a permit goes back.
 */
static void unwind_call(lua_State *L, Runtime *rt) {
  node_enter_context(L, rt, DROP_JOB, node_at(L, DROP_JOB));
  slot_clear(L, DROP_JOB, JOB_INPUT);
  lua_State *thread = call_thread(L, DROP_JOB);
  if (thread != NULL) watchdog_watch_unwinding(thread, rt);
  if (rt->features & FEATURE_OBSERVED) observe_subject(L, rt, "resume", DROP_JOB);
  call_interrupt(L, rt, DROP_JOB, DROP_FAILURE, NULL);
}

/* The queue may be shared, so each job that is dropped leaves an empty one in its place. */
static void drop_jobs(lua_State *L, Runtime *rt, void *unused) {
  (void)unused;
  const Queue *queue = lua_touserdata(L, push_user_value(L, DROP_REALM, REALM_QUEUE));
  for (uint32_t offset = 0; offset < queue->ring.size; offset++, lua_settop(L, DROP_QUEUE)) {
    int type =
        lua_rawgeti(L, push_user_value(L, DROP_QUEUE, QUEUE_RING), ring_key(&queue->ring, offset));
    if (type != LUA_TUSERDATA) continue;
    const Node *node = node_at(L, DROP_JOB);
    if (job_push_realm(L, rt, DROP_JOB) != lua_touserdata(L, DROP_REALM)) continue;
    if (!runs_users_code(L, node)) continue;
    lua_getiuservalue(L, DROP_QUEUE, QUEUE_RING);
    lua_pushinteger(L, 1);
    lua_rawseti(L, -2, ring_key(&queue->ring, offset));
    if (rt->features & FEATURE_OBSERVED) observe_job(L, rt, "skipped", DROP_QUEUE, DROP_JOB);
    receipt_give_back(L, rt, DROP_JOB);
    if (resumes_call(node)) unwind_call(L, rt);
  }
}

void recovery_terminate_queue(lua_State *L, Runtime *rt, Index index) {
  const Ring *ring = &((const Queue *)lua_touserdata(L, index))->ring;
  for (uint32_t offset = 0; sync_state(rt)->grant_count > 0 && offset < ring->size;
       offset++, lua_pop(L, 2)) {
    Index table = push_user_value(L, index, QUEUE_RING);
    if (lua_rawgeti(L, table, ring_key(ring, offset)) == LUA_TUSERDATA)
      receipt_void_permit(L, rt, table + 1);
  }
  queue_terminate(L, rt, index);
}

void recovery_end_termination(lua_State *L, Runtime *rt) {
  watchdog_push_termination(L, rt);
  relevance_note_reported(L, rt);
  watchdog_end_termination(L, rt);
  tasks_drop_ticks(L, rt, NULL);
  push_root(L, rt, ROOT_DEFAULT_QUEUE);
  do {
    recovery_terminate_queue(L, rt, lua_gettop(L));
    lua_pop(L, 1);
  } while (queue_take_ready(L, rt));
  lua_pop(L, 1);
}

/*
 * [-0, +0, e] A host usually goes on holding the realm, so the realm lets go of its globals. If the
 * state has no memory left, the other realms cannot wait for the collector's next cycle.
 */
static void close_for_memory(lua_State *L, Runtime *rt, Index realm) {
  realm_close(L, rt, realm);
  lua_newtable(L);
  lua_setiuservalue(L, realm, REALM_ENV);
  if (realm_state(rt)->memory.has_run_out) lua_gc(L, LUA_GCCOLLECT);
}

/* [-0, +1, m] */
static Failure *push_failure_of_stop(lua_State *L, Runtime *rt, Index realm) {
  lua_getiuservalue(L, realm, REALM_OVERRUN);
  relevance_note_reported(L, rt);
  failure_wrap(L);
  context_push(L, rt);
  lua_pushvalue(L, realm);
  context_derive(L, rt, CONTEXT_REALM);
  failure_place(L);
  return lua_touserdata(L, -1);
}

/* The calls that are unwound get a failure of their own, since only the caller's needs handling. */
void recovery_take_overrun(lua_State *L, Runtime *rt) {
  reserve_stack(L, 0);
  push_root(L, rt, ROOT_OVERRUN);
  Index index = lua_gettop(L);
  Realm *realm = lua_touserdata(L, index);
  push_failure_of_stop(L, rt, index)->is_callers_stop = true;
  lua_pushvalue(L, index);
  push_failure_of_stop(L, rt, index);
  watchdog_begin_unwinding(rt);
  bool ok = run_below_top_level(L, rt, drop_jobs, NULL, 2);
  bool is_for_memory = realm_state(rt)->watchdog.is_for_memory;
  watchdog_end_overrun(L, rt, realm);
  if (is_for_memory) realm_mark_closed(rt, realm);
  if (!ok) lua_error(L);
  tasks_drop_ticks(L, rt, realm);
  grants_void_for_realm(L, rt, realm);
  if (is_for_memory) close_for_memory(L, rt, index);
  lua_replace(L, index);
}

/*
 * [-0, +0, m] Whether the error on top is the overrun itself. If so it gets no report of its own,
 * and its frames, which would keep the realm in memory, are forgotten here.
 */
static bool is_overrun(lua_State *L, Runtime *rt) {
  lua_pushvalue(L, -1);
  restore_raised_error(L, rt);
  bool is_same = is_unreported_stop(L, rt);
  if (is_same) failure_from_error(L, rt);
  lua_pop(L, 1);
  return is_same;
}

/* [-0, +0, m] Whether some realm has overrun. One may pass its memory limit while it is idle. */
static bool find_overrun(lua_State *L, Runtime *rt) {
  if (realm_state(rt)->watchdog.overrun != NULL) return true;
  if (!memory_needs_attention(rt)) return false;
  reserve_stack(L, 0);
  memory_examine(L, rt);
  if (!memory_push_any_condemned(L, rt)) return false;
  watchdog_begin_memory_overrun(L, rt);
  return true;
}

/* The clean-up of a realm that was closed for its memory may have to be stopped as well. */
static bool overrun_is_news(const Runtime *rt) {
  const Watchdog *watchdog = &realm_state(rt)->watchdog;
  return !watchdog->is_for_memory || !watchdog->overrun->memory->was_stopped;
}

bool recovery_conclude(lua_State *L, Runtime *rt, bool ok) {
  watchdog_check_between_jobs(L, rt);
  while (!realm_state(rt)->watchdog.is_unwinding && find_overrun(L, rt)) {
    reserve_stack(L, 0);
    ok = ok || is_overrun(L, rt);
    bool is_news = overrun_is_news(rt);
    recovery_take_overrun(L, rt);
    if (is_news)
      report_uncaught(L, rt);
    else
      lua_pop(L, 1);
  }
  return ok;
}
