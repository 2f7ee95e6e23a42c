/*
 * Where jobs run. For each, it enters the context that the job captured, and does what its role
 * says. A job that may belong to another realm, or that a hook is watching, takes a few more steps
 * on the way to the same code. The one job that leaves a ring elsewhere needs none of those:
 * `call_resume_early` takes it for a head start, from a layer that cannot call this one.
 */
#include "dispatch.h"

#include "../async/resume.h"
#include "../async/scope_end.h"
#include "../async/wait.h"
#include "../base/repair_list.h"
#include "../debug/steps.h"
#include "../promise/combinators.h"
#include "../promise/reaction.h"
#include "../promise/resolvers.h"
#include "../sync/aside.h"
#include "../sync/group.h"
#include "../sync/receipt.h"
#include "blame.h"
#include "recovery.h"

static int call_native(lua_State *L) {
  const NativeJob *job = node_as(L, 1, ONLY(KIND_NATIVE));
  job->callback(L, job->data);
  return 0;
}

/* [-0, +?, e] Returns false if a plain callback has failed, and left its error on top. */
static bool run_by_kind(lua_State *L, Runtime *rt, Queue *queue, const Node *node) {
  switch (node->kind) {
  case KIND_RESTORING: reaction_run_restore(L, rt, DRAIN_JOB); break;
  case KIND_THENABLE: thenable_run(L, rt, DRAIN_JOB); break;
  case KIND_COMBINATOR: combinator_count_item(L, rt, DRAIN_JOB); break;
  case KIND_ITEM: combinator_run_item(L, rt, DRAIN_JOB); break;
  case KIND_OPERATION: aside_rejoin(L, rt, DRAIN_JOB); break;
  case KIND_SCOPE_PROMISE: scope_run_ending(L, rt, DRAIN_JOB); break;
  case KIND_WATCHER: group_run_watcher(L, rt, DRAIN_JOB); break;
  case KIND_WAKER:
    edit_run_state(rt)->top_level_woken = true;
    queue->budget = 0;
    break;
  case KIND_CALLBACK:
    slot_get(L, DRAIN_JOB, CALLBACK_CALLABLE);
    return lua_pcall(L, 0, 0, DRAIN_CATCHER) == LUA_OK;
  case KIND_NATIVE:
    lua_pushcfunction(L, call_native);
    lua_pushvalue(L, DRAIN_JOB);
    return lua_pcall(L, 1, 0, DRAIN_CATCHER) == LUA_OK;
  default: INVARIANT(false);
  }
  return true;
}

/* The same. */
static bool run_by_role(lua_State *L, Runtime *rt, Queue *queue, Node *node) {
  if (UNLIKELY(node->input == OUTCOME_VALUES)) receipt_check_input(L, DRAIN_JOB);
  switch (node->role) {
  case ROLE_ON_FULFILLED:
  case ROLE_ON_REJECTED:
  case ROLE_ON_BOTH: reaction_run_handler(L, rt, DRAIN_JOB, node, DRAIN_CATCHER); break;
  case ROLE_FINALLY: reaction_run_finally(L, rt, DRAIN_JOB, DRAIN_CATCHER); break;
  case ROLE_FORWARD:
  case ROLE_PASS: reaction_pass(L, rt, DRAIN_JOB); break;
  case ROLE_ADOPT: wait_run_adoption(L, rt, DRAIN_JOB); break;
  case ROLE_INTERRUPT:
    slot_take(L, DRAIN_JOB, JOB_INPUT);
    call_interrupt(L, rt, DRAIN_JOB, DRAIN_JOB + 1, queue);
    break;
  case ROLE_OF_KIND: return run_by_kind(L, rt, queue, node);
  default: break;
  }
  return true;
}

/* The same. */
HOT bool run_node(lua_State *L, Runtime *rt, Queue *queue, Node *node) {
  if (node->role == ROLE_RESUME) {
    call_resume(L, rt, DRAIN_JOB, node, queue);
  } else if (node->role == ROLE_ON_FULFILLED && node->input == OUTCOME_ONE_VALUE) {
    reaction_run_chain(L, rt, DRAIN_JOB, node, DRAIN_CATCHER, queue);
  } else {
    int note = repair_note(L, rt, DRAIN_JOB);
    bool ok = run_by_role(L, rt, queue, node);
    repair_dismiss(rt, note);
    return ok;
  }
  return true;
}

/* The same, where `node` is NULL for a bare function. */
static bool run_job(lua_State *L, Runtime *rt, Queue *queue, Node *node) {
  return node != NULL ? run_node(L, rt, queue, node) : lua_pcall(L, 0, 0, DRAIN_CATCHER) == LUA_OK;
}

/* [-0, +0, -] Whether a closed realm needs this job to unwind its calls, or to end a race. */
static bool helps_to_unwind(lua_State *L, const Node *node) {
  if (resumes_call(node) || node->is_enrolled ||
      is_one_of(node, ONLY(KIND_SCOPE_PROMISE) | ONLY(KIND_WATCHER) | ONLY(KIND_ITEM)))
    return true;
  job_push_handler(L, DRAIN_JOB);
  bool helps = is_essential(L, -1);
  lua_pop(L, 1);
  return helps;
}

/* [-0, +0, m] Makes the job's realm the current one, and says whether the job should run. */
static bool enter_realm_of_job(lua_State *L, Runtime *rt, const Node *node) {
  const Realm *realm = job_push_realm(L, rt, DRAIN_JOB);
  if (realm == current_context(rt)->realm)
    lua_pop(L, 1);
  else
    context_change(L, rt, CONTEXT_REALM);
  return !realm->is_closed || helps_to_unwind(L, node);
}

/* [-?, +?, e] Runs a job that may be another realm's, or that somebody may be observing or timing.
 */
static bool run_job_with_care(lua_State *L, Runtime *rt, Queue *queue, Node *node) {
  if (node != NULL && node->needs_routing && !enter_realm_of_job(L, rt, node)) {
    if (rt->features & FEATURE_OBSERVED) observe_job(L, rt, "skipped", DRAIN_QUEUE, DRAIN_JOB);
    receipt_give_back(L, rt, DRAIN_JOB);
    return true;
  }
  if (rt->features & FEATURE_TIMED) blame_begin_job(L, rt, DRAIN_JOB);
  if (!(rt->features & FEATURE_OBSERVED)) return run_job(L, rt, queue, node);
  /* The job's own slot may be used up, so the promise to name afterwards waits in the ring's. */
  observe_before(L, rt, DRAIN_QUEUE, DRAIN_JOB);
  lua_replace(L, DRAIN_RING);
  queue->budget = 0;
  if (node != NULL && resumes_call(node)) observe_subject(L, rt, "resume", DRAIN_JOB);
  bool ok = run_job(L, rt, queue, node);
  observe_after(L, rt, DRAIN_RING);
  return ok;
}

/* [-1, +0, e] */
static void report_job_error(lua_State *L, Runtime *rt) {
  failure_from_error(L, rt);
  report_uncaught(L, rt);
}

/* [-?, +0, e] */
HOT void end_job(lua_State *L, Runtime *rt, Queue *queue, bool ok) {
  if (UNLIKELY(rt->features & FEATURE_STOPPING)) ok = recovery_conclude(L, rt, ok);
  queue->finished++;
  if (UNLIKELY(!ok)) report_job_error(L, rt);
  lua_settop(L, DRAIN_RING);
}

/* [-1, +0, e] An error leaves for `dispatch_protected`, which spares each call its own pcall. */
HOT void run_function(lua_State *L, Runtime *rt, Queue *queue) {
  job_begin_function(L, rt);
  if (UNLIKELY(rt->features & (FEATURE_OBSERVED | FEATURE_TIMED))) {
    end_job(L, rt, queue, run_job_with_care(L, rt, queue, NULL));
    return;
  }
  queue->is_in_callback = true;
  lua_call(L, 0, 0);
  queue->is_in_callback = false;
  if (UNLIKELY(rt->features & FEATURE_STOPPING)) recovery_conclude(L, rt, true);
  queue->finished++;
}

/* [-1, +0, e] */
HOT void run_other_job(lua_State *L, Runtime *rt, Queue *queue, int type) {
  if (UNLIKELY(type == LUA_TNUMBER)) {
    queue_pass_empty_jobs(L, queue, DRAIN_RING);
    end_job(L, rt, queue, true);
    return;
  }
  Node *node = node_at(L, DRAIN_JOB);
  node_enter_context(L, rt, DRAIN_JOB, node);
  bool needs_care =
      (node->needs_routing && (node->is_foreign || current_context(rt)->realm->is_closed)) ||
      (rt->features & (FEATURE_OBSERVED | FEATURE_TIMED));
  end_job(L, rt, queue,
          UNLIKELY(needs_care) ? run_job_with_care(L, rt, queue, node)
                               : run_node(L, rt, queue, node));
}

/* [-0, +1, e] Returns false if it has stopped before a bare function, which needs protection. */
NOT_INLINED static bool run_jobs(lua_State *L, Runtime *rt, Queue *queue, bool is_protected) {
  lua_getiuservalue(L, DRAIN_QUEUE, QUEUE_RING);
  while (queue->ring.size > 0 && queue->budget > 0) {
    int type = ring_peek(L, &queue->ring, DRAIN_RING);
    if (type == LUA_TFUNCTION && !is_protected) return false;
    ring_skip(&queue->ring, 1);
    queue->budget--;
    if (type == LUA_TFUNCTION)
      run_function(L, rt, queue);
    else
      run_other_job(L, rt, queue, type);
  }
  return true;
}

static int run_protected_jobs(lua_State *L) {
  Runtime *rt = lua_touserdata(L, DRAIN_RING);
  reserve_stack(L, 0);
  lua_settop(L, DRAIN_CATCHER);
  run_jobs(L, rt, lua_touserdata(L, DRAIN_QUEUE), true);
  return 0;
}

/* [-0, +0, e] */
static void dispatch_protected(lua_State *L, Runtime *rt, Queue *queue) {
  lua_pushcfunction(L, run_protected_jobs);
  lua_pushvalue(L, DRAIN_QUEUE);
  lua_pushvalue(L, DRAIN_CATCHER);
  lua_pushlightuserdata(L, rt);
  int status = lua_pcall(L, 3, 0, DRAIN_CATCHER);
  queue_sweep(L, DRAIN_QUEUE);
  if (status == LUA_OK) return;
  if (!queue->is_in_callback) lua_error(L);
  queue->is_in_callback = false;
  bool ok = (rt->features & FEATURE_STOPPING) && recovery_conclude(L, rt, false);
  queue->finished++;
  if (ok)
    lua_pop(L, 1);
  else
    report_job_error(L, rt);
}

/* After most tasks only a few nodes wait, and a protected call would cost as much as they do. */
void dispatch_jobs(lua_State *L, Runtime *rt, Queue *queue) {
  bool is_done = run_jobs(L, rt, queue, false);
  lua_settop(L, DRAIN_CATCHER);
  if (is_done)
    queue_sweep(L, DRAIN_QUEUE);
  else
    dispatch_protected(L, rt, queue);
}
