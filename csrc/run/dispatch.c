#include "dispatch.h"

#include "../async/call.h"
#include "../async/scope.h"
#include "../context/realm_record.h"
#include "../debug/steps.h"
#include "../failure/failure.h"
#include "../promise/combinators.h"
#include "../promise/reaction.h"
#include "recovery.h"

static int call_native(lua_State *L) {
  const NativeJob *job = lua_touserdata(L, 1);
  job->callback(L, job->data);
  return 0;
}

static void resume_for(lua_State *L, Runtime *rt, Queue *queue, const Node *waiter) {
  Index failure = push_user_value(L, DRAIN_JOB, SLOT_LINK);
  Index call = push_user_value(L, DRAIN_JOB, SLOT_TARGET);
  /* The call's member still points to this waiter, which must not keep the result alive. */
  clear_user_value(L, DRAIN_JOB, SLOT_LINK);
  clear_user_value(L, DRAIN_JOB, SLOT_HANDLER);
  if (rt->features & FEATURE_OBSERVED) observe_subject(L, rt, "resume", call);
  if (waiter->flags & IS_GIVEN_UP)
    call_interrupt(L, rt, call, failure, queue);
  else
    call_resume(L, rt, call, lua_touserdata(L, call), queue);
}

/* [-0, +?, e] Returns false if a plain callback has failed, and left its error on top. */
static bool run_rare_job(lua_State *L, Runtime *rt, Queue *queue, Node *node) {
  switch (node->role) {
  case ROLE_ON_FULFILLED:
  case ROLE_ON_REJECTED:
  case ROLE_ON_BOTH: reaction_run_handler(L, rt, DRAIN_JOB, node, DRAIN_CATCHER); break;
  case ROLE_COMBINATOR: combinator_count_item(L, rt, DRAIN_JOB, node); break;
  case ROLE_FINALLY: reaction_run_finally(L, rt, DRAIN_JOB, DRAIN_CATCHER); break;
  case ROLE_FORWARD:
  case ROLE_PASS: reaction_pass(L, rt, DRAIN_JOB, DRAIN_JOB); break;
  case ROLE_PASS_FOR:
    reaction_pass(L, rt, DRAIN_JOB, push_user_value(L, DRAIN_JOB, SLOT_TARGET));
    break;
  case ROLE_RESTORE: reaction_run_restore(L, rt, DRAIN_JOB); break;
  case ROLE_ADOPT:
  case ROLE_ADOPT_FOR: reaction_run_adopt(L, rt, DRAIN_JOB); break;
  case ROLE_RESUME_FOR: resume_for(L, rt, queue, node); break;
  case ROLE_THENABLE: thenable_run(L, rt, DRAIN_JOB); break;
  case ROLE_ITEM: combinator_run_item(L, rt, DRAIN_JOB); break;
  case ROLE_END_SCOPE: scope_run_ending(L, rt, DRAIN_JOB); break;
  case ROLE_WAKE:
    rt->top_level_woken = true;
    queue->budget = 0;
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

/* [-?, +?, e] Returns as `run_rare_job` does. */
HOT bool run_node(lua_State *L, Runtime *rt, Queue *queue, Node *node) {
  if (node->role == ROLE_RESUME) {
    call_resume(L, rt, DRAIN_JOB, (Call *)node, queue);
  } else if (node->role == ROLE_ON_FULFILLED && node->input == OUTCOME_ONE_VALUE) {
    reaction_run_chain(L, rt, DRAIN_JOB, node, DRAIN_CATCHER, queue);
  } else {
    return run_rare_job(L, rt, queue, node);
  }
  return true;
}

/* The same, where `node` is NULL for a bare function. */
static bool run_job(lua_State *L, Runtime *rt, Queue *queue, Node *node) {
  return node != NULL ? run_node(L, rt, queue, node) : lua_pcall(L, 0, 0, DRAIN_CATCHER) == LUA_OK;
}

/* [-0, +0, m] Whether a closed realm needs this job in order to unwind its calls. */
static bool helps_to_unwind(lua_State *L, const Node *node) {
  Role role = node != NULL ? node->role : ROLE_CALLBACK;
  if (role == ROLE_RESUME_FOR || role == ROLE_END_SCOPE) return true;
  bool helps = false;
  if (role == ROLE_ADOPT_FOR || role == ROLE_PASS_FOR) {
    helps = node_at(L, push_user_value(L, DRAIN_JOB, SLOT_TARGET))->flags & IS_ENROLLED;
  } else {
    job_push_handler(L, DRAIN_JOB);
    helps = is_essential(L, -1);
  }
  lua_pop(L, 1);
  return helps;
}

/* [-0, +0, m] Makes the job's realm the current one, and says whether the job should run. */
static bool enter_realm_of_job(lua_State *L, Runtime *rt, const Node *node) {
  const Realm *realm = job_push_realm(L, rt, DRAIN_JOB);
  if (realm == context_realm(rt, rt->context))
    lua_pop(L, 1);
  else
    context_change(L, rt, CONTEXT_REALM);
  return !realm->is_closed || helps_to_unwind(L, node);
}

static bool run_job_in_realm(lua_State *L, Runtime *rt, Queue *queue, Node *node) {
  if ((rt->features & FEATURE_REALMS) && !enter_realm_of_job(L, rt, node)) {
    if (rt->features & FEATURE_OBSERVED) observe_job(L, rt, "skipped", DRAIN_QUEUE, DRAIN_JOB);
    return true;
  }
  if (!(rt->features & FEATURE_OBSERVED)) return run_job(L, rt, queue, node);
  /* The job's own slot may be used up, so the promise to name afterwards waits in the ring's. */
  observe_before(L, rt, DRAIN_QUEUE, DRAIN_JOB);
  lua_replace(L, DRAIN_RING);
  queue->budget = 0;
  if (node != NULL && node->role == ROLE_RESUME) observe_subject(L, rt, "resume", DRAIN_JOB);
  bool ok = run_job(L, rt, queue, node);
  observe_after(L, rt, DRAIN_RING);
  return ok;
}

static bool run_job_with_features(lua_State *L, Runtime *rt, Queue *queue, Node *node) {
  bool ok = run_job_in_realm(L, rt, queue, node);
  return rt->features & FEATURE_WATCHED ? recovery_conclude(L, rt, ok) : ok;
}

/* [-1, +0, e] */
static void report_job_error(lua_State *L, Runtime *rt) {
  failure_from_error(L, rt);
  report_uncaught(L, rt);
}

/* [-1, +0, e] An error leaves for `dispatch_jobs`, which is cheaper than protecting each call. */
HOT void run_function(lua_State *L, Runtime *rt, Queue *queue) {
  context_reset(L, rt);
  queue->is_in_callback = true;
  lua_call(L, 0, 0);
  queue->is_in_callback = false;
  queue->finished++;
}

HOT void run_next_job(lua_State *L, Runtime *rt, Queue *queue) {
  queue->budget--;
  int type = ring_pop(L, &queue->ring, DRAIN_RING);
  if (type == LUA_TFUNCTION && rt->features == 0) {
    run_function(L, rt, queue);
    return;
  }
  bool ok = true;
  if (UNLIKELY(type == LUA_TNUMBER)) {
    queue_pass_empty_jobs(L, queue, DRAIN_RING);
  } else {
    Node *node = node_at(L, DRAIN_JOB);
    enter_captured_context(L, rt, node);
    ok = UNLIKELY(rt->features) ? run_job_with_features(L, rt, queue, node)
                                : run_node(L, rt, queue, node);
  }
  queue->finished++;
  if (UNLIKELY(!ok)) report_job_error(L, rt);
  lua_settop(L, DRAIN_RING);
}

static int run_jobs(lua_State *L) {
  Runtime *rt = lua_touserdata(L, DRAIN_RING);
  Queue *queue = lua_touserdata(L, DRAIN_QUEUE);
  reserve_stack(L, 0);
  lua_settop(L, DRAIN_CATCHER);
  lua_getiuservalue(L, DRAIN_QUEUE, QUEUE_RING);
  while (queue->ring.size > 0 && queue->budget > 0) run_next_job(L, rt, queue);
  return 0;
}

void dispatch_jobs(lua_State *L, Runtime *rt, Queue *queue) {
  lua_pushcfunction(L, run_jobs);
  lua_pushvalue(L, DRAIN_QUEUE);
  lua_pushvalue(L, DRAIN_CATCHER);
  lua_pushlightuserdata(L, rt);
  if (lua_pcall(L, 3, 0, DRAIN_CATCHER) == LUA_OK) return;
  if (!queue->is_in_callback) lua_error(L);
  queue->is_in_callback = false;
  queue->finished++;
  report_job_error(L, rt);
}
