#include "dispatch.h"

#include "call.h"
#include "combinators.h"
#include "events.h"
#include "failure.h"
#include "reaction.h"
#include "realm.h"
#include "scope.h"
#include "source.h"

static int call_native(lua_State *L) {
  const NativeJob *job = lua_touserdata(L, 1);
  job->callback(L, job->data);
  return 0;
}

static void resume_for(lua_State *L, Runtime *rt, Queue *queue, const Node *waiter) {
  Index failure = push_slot(L, DRAIN_JOB, SLOT_LINK);
  Index call = push_slot(L, DRAIN_JOB, SLOT_TARGET);
  /* The call's member still points to this waiter, which must not keep the result alive. */
  clear_slot(L, DRAIN_JOB, SLOT_LINK);
  clear_slot(L, DRAIN_JOB, SLOT_HANDLER);
  if (rt->features & FEATURE_OBSERVED) observe_call(L, rt, "resume", call);
  if (waiter->flags & IS_GIVEN_UP) call_interrupt(L, rt, call, failure, queue);
  else call_resume(L, rt, call, lua_touserdata(L, call), queue);
}

/* [-0, +?, e] Returns false if a plain callback has failed, and left its error on top. */
static bool run_rare_job(lua_State *L, Runtime *rt, Queue *queue, Node *node) {
  switch (node->role) {
  case ROLE_FINALLY: reaction_run_finally(L, rt, DRAIN_JOB, DRAIN_CATCHER); break;
  case ROLE_FORWARD:
  case ROLE_PASS: reaction_pass(L, rt, DRAIN_JOB, DRAIN_JOB); break;
  case ROLE_PASS_FOR: reaction_pass(L, rt, DRAIN_JOB, push_slot(L, DRAIN_JOB, SLOT_TARGET)); break;
  case ROLE_RESTORE: reaction_run_restore(L, rt, DRAIN_JOB); break;
  case ROLE_ADOPT:
  case ROLE_ADOPT_FOR: reaction_run_adopt(L, rt, DRAIN_JOB); break;
  case ROLE_RESUME_FOR: resume_for(L, rt, queue, node); break;
  case ROLE_THENABLE: thenable_run(L, rt, DRAIN_JOB); break;
  case ROLE_ITEM: combinator_run_item(L, rt, DRAIN_JOB); break;
  case ROLE_END_SCOPE: scope_run_ending(L, rt, DRAIN_JOB); break;
  case ROLE_WAKE:
    rt->top_level_woken = true;
    queue->fuel = 0;
    break;
  case ROLE_CALLBACK:
    lua_getiuservalue(L, DRAIN_JOB, SLOT_HANDLER);
    return lua_pcall(L, 0, 0, DRAIN_CATCHER) == LUA_OK;
  case ROLE_NATIVE:
    lua_pushcfunction(L, call_native);
    lua_pushvalue(L, DRAIN_JOB);
    return lua_pcall(L, 1, 0, DRAIN_CATCHER) == LUA_OK;
  default: break;
  }
  return true;
}

/* [-0, +0, -] */
HOT void enter_captured_context(lua_State *L, Runtime *rt, const Node *node) {
  if (UNLIKELY(node != NULL && (node->flags & HAS_CONTEXT))) {
    context_push_of(L, DRAIN_JOB);
    context_enter(L, rt);
  } else {
    context_reset(L, rt);
  }
}

/* [-?, +?, e] Returns as `run_rare_job` does. `node` is NULL for a bare function. */
HOT bool run_job(lua_State *L, Runtime *rt, Queue *queue, Node *node) {
  if (node == NULL) return lua_pcall(L, 0, 0, DRAIN_CATCHER) == LUA_OK;
  switch (node->role) {
  case ROLE_RESUME: call_resume(L, rt, DRAIN_JOB, (Call *)node, queue); return true;
  case ROLE_COMBINATOR: combinator_count_item(L, rt, DRAIN_JOB, node); return true;
  case ROLE_ON_FULFILLED:
  case ROLE_ON_REJECTED:
  case ROLE_ON_BOTH: reaction_run_handler(L, rt, DRAIN_JOB, node, DRAIN_CATCHER); return true;
  default: return run_rare_job(L, rt, queue, node);
  }
}

/* [-0, +0, m] Whether a closed realm needs this job in order to unwind its calls. */
static bool helps_to_unwind(lua_State *L, Runtime *rt, const Node *node) {
  Role role = node != NULL ? node->role : ROLE_CALLBACK;
  if (role == ROLE_RESUME_FOR || role == ROLE_END_SCOPE) return true;
  bool helps = false;
  if (role == ROLE_ADOPT_FOR || role == ROLE_PASS_FOR) {
    helps = node_at(L, push_slot(L, DRAIN_JOB, SLOT_TARGET))->flags & IS_ENROLLED;
  } else {
    job_push_handler(L, DRAIN_JOB);
    helps = is_own_function(L, rt, lua_gettop(L));
  }
  lua_pop(L, 1);
  return helps;
}

/* [-0, +0, m] Makes the job's realm the current one, and says whether the job should run. */
static bool enter_realm_of_job(lua_State *L, Runtime *rt, const Node *node) {
  const Realm *realm = job_push_realm(L, rt, DRAIN_JOB);
  if (realm == context_realm(rt, rt->context)) lua_pop(L, 1);
  else context_change(L, rt, CONTEXT_REALM);
  return !realm->is_closed || helps_to_unwind(L, rt, node);
}

COLD static bool run_job_with_features(lua_State *L, Runtime *rt, Queue *queue, Node *node) {
  if ((rt->features & FEATURE_REALMS) && !enter_realm_of_job(L, rt, node)) {
    if (rt->features & FEATURE_OBSERVED) observe_skipped(L, rt, DRAIN_QUEUE);
    return true;
  }
  if (!(rt->features & FEATURE_OBSERVED)) return run_job(L, rt, queue, node);
  /* The job's own slot may be used up, so the promise to name afterwards waits in the ring's. */
  observe_before(L, rt, DRAIN_QUEUE, DRAIN_JOB);
  lua_replace(L, DRAIN_RING);
  queue->fuel = 0;
  if (node != NULL && node->role == ROLE_RESUME) observe_call(L, rt, "resume", DRAIN_JOB);
  bool ok = run_job(L, rt, queue, node);
  observe_after(L, rt, DRAIN_RING);
  return ok;
}

void dispatch_jobs(lua_State *L, Runtime *rt, Queue *queue) {
  lua_settop(L, DRAIN_CATCHER);
  lua_getiuservalue(L, DRAIN_QUEUE, QUEUE_RING);
  while (queue->ring.size > 0 && queue->fuel > 0) {
    queue->fuel--;
    Node *node = ring_pop(L, &queue->ring, DRAIN_RING) == LUA_TUSERDATA ? node_at(L, -1) : NULL;
    enter_captured_context(L, rt, node);
    bool ok = UNLIKELY(rt->features) ? run_job_with_features(L, rt, queue, node)
                                     : run_job(L, rt, queue, node);
    queue->finished++;
    if (UNLIKELY(!ok)) {
      failure_from_error(L, rt);
      report_uncaught(L, rt);
    }
    lua_settop(L, DRAIN_RING);
  }
}
