#include "checkpoint.h"

#include "../async/activation.h"
#include "../debug/job_source.h"
#include "../realm/watchdog.h"
#include "dispatch.h"
#include "long_task.h"
#include "recovery.h"
#include "repair.h"
#include "reports.h"

/* Jobs between two looks at the clock and at Ctrl-C. */
#define JOBS_PER_BATCH 1024

void checkpoint_keep(lua_State *L, Runtime *rt, Index value) {
  if (!run_state(rt)->has_kept)
    lua_newtable(L);
  else
    push_root(L, rt, ROOT_KEPT);
  set_add(L, value);
  set_root(L, rt, ROOT_KEPT);
  edit_run_state(rt)->has_kept = true;
}

/* [-0, +0, e] */
static void warn_of_starvation(lua_State *L, Runtime *rt, Queue *queue) {
  queue->warned_at = queue->finished;
  if (!events_heard(rt, EVENT_STARVATION)) return;
  context_reset(L, rt);
  lua_pushvalue(L, DRAIN_QUEUE);
  lua_pushinteger(L, queue->finished - queue->drain_start);
  push_source_of_next_job(L, rt, DRAIN_QUEUE);
  events_emit(L, rt, EVENT_STARVATION, 3);
}

/* [-0, +0, e] */
static void run_until_empty(lua_State *L, Runtime *rt, Queue *queue, Drain *drain) {
  while (queue->ring.size > 0 && !queue->is_terminated) {
    lua_Integer until_warning = queue->warned_at + run_state(rt)->starvation_jobs - queue->finished;
    if (until_warning <= 0) {
      warn_of_starvation(L, rt, queue);
      continue;
    }
    lua_Integer batch = drain->is_exact ? 1 : JOBS_PER_BATCH;
    queue->budget = until_warning < batch ? until_warning : batch;
    dispatch_jobs(L, rt, queue);
    run_state(rt)->batch_ended(L, rt);
    if (drain->is_single) return;
    if (drain_must_pause(rt, drain)) {
      drain->is_paused = true;
      return;
    }
  }
}

/* [-0, +0, e] */
static void complete(lua_State *L, Runtime *rt, const Queue *queue) {
  if (run_state(rt)->has_kept) {
    clear_root(L, rt, ROOT_KEPT);
    edit_run_state(rt)->has_kept = false;
  }
  if (!queue->has_listeners) return;
  context_reset(L, rt);
  lua_pushvalue(L, DRAIN_QUEUE);
  lua_getiuservalue(L, DRAIN_QUEUE, QUEUE_LISTENERS);
  events_call_list(L, rt, 1);
}

static void drain_queue(lua_State *L, Runtime *rt, void *data) {
  Drain *drain = data;
  Queue *queue = lua_touserdata(L, DRAIN_QUEUE);
  push_root(L, rt, ROOT_CATCHER);
  run_until_empty(L, rt, queue, drain);
  if (!drain->is_paused && !drain->is_single) complete(L, rt, queue);
}

static void join_drain(Queue *queue, const Drain *drain) {
  if (queue->drain == drain->id) return;
  queue->drain = drain->id;
  queue->drain_start = queue->finished;
  queue->warned_at = queue->finished;
}

/* A finalizer or a hook may have interrupted the runtime in the middle of any step. */
lua_Integer checkpoint_run(lua_State *L, Runtime *rt, Index index, Drain *drain) {
  Queue *queue = lua_touserdata(L, index);
  if (checkpoint_is_needless(rt, queue) || (queue_is_blocked(queue) && !drain->has_begun)) return 0;
  if (failure_state(rt)->in_observer || rt->closed || in_finalizer(L)) return 0;
  lua_Integer before = queue->finished;
  bool is_observed = (rt->features & FEATURE_OBSERVED) && queue->ring.size > 0;
  if (is_observed) observe_subject(L, rt, "checkpoint", index);
  join_drain(queue, drain);
  if (rt->depth == 0) watchdog_begin_period(rt);
  reserve_stack(L, 0);
  calls_enrol_running(L, rt);
  queue->is_draining = true;
  lua_pushvalue(L, index);
  edit_run_state(rt)->entered++;
  bool ok = UNLIKELY(rt->features & FEATURE_TIMED) && !run_state(rt)->blame.has_control
                ? long_task_run_checkpoint(L, rt, drain_queue, drain)
                : run_below_top_level(L, rt, drain_queue, drain, 1);
  edit_run_state(rt)->entered--;
  if (!ok && watchdog_is_terminating(rt)) queue_terminate(L, rt, index);
  queue->is_draining = queue->is_terminated = false;
  queue->budget = 0;
  queue_update_readiness(L, rt, index);
  if (queue->has_held_rejections && queue->ring.size == 0) queue_release_rejections(L, rt, index);
  if (is_observed) observe_subject(L, rt, "checkpointEnd", index);
  if (!ok) lua_error(L);
  return queue->finished - before;
}

lua_Integer checkpoint_run_by_hand(lua_State *L, Runtime *rt, Index queue, bool is_single) {
  Drain drain = {.id = next_serial(rt), .is_exact = is_single, .is_single = is_single};
  bool is_in_stretch = run_state(rt)->blame.is_in_stretch;
  lua_Integer count = checkpoint_run(L, rt, queue, &drain);
  if (is_in_stretch && count > 0 && (rt->features & FEATURE_TIMED)) blame_begin_here(L, rt);
  return count;
}

static void report_by_hand(lua_State *L, Runtime *rt, void *unused) {
  (void)unused;
  if (recovery_is_due(rt)) recovery_conclude(L, rt, true);
  rejections_report(L, rt, true);
}

static void repair_by_hand(lua_State *L, Runtime *rt, void *unused) {
  (void)unused;
  repairs_run(L, rt);
}

static bool is_between_jobs(lua_State *L, const Runtime *rt) {
  return at_top_level(L, rt) && failure_state(rt)->callback_depth == 0 &&
         !failure_state(rt)->in_observer && !in_finalizer(L);
}

lua_Integer checkpoint_by_hand(lua_State *L, Runtime *rt, Index queue) {
  if (queue_is_blocked(lua_touserdata(L, queue))) return 0;
  bool repairs = repairs_are_waiting(rt) && is_between_jobs(L, rt);
  if (repairs && !run_below_top_level(L, rt, repair_by_hand, NULL, 0)) lua_error(L);
  lua_Integer count = checkpoint_run_by_hand(L, rt, queue, false);
  bool reports = rejections_are_waiting(rt) && events_heard(rt, EVENT_UNHANDLED_REJECTION) &&
                 at_top_level(L, rt) && !failure_state(rt)->in_observer && !in_finalizer(L);
  if (reports && !run_below_top_level(L, rt, report_by_hand, NULL, 0)) lua_error(L);
  return count;
}

void guard_open(lua_State *L, Runtime *rt, Index index, GuardKind kind) {
  Queue *queue = lua_touserdata(L, index);
  *(GuardKind *)push_object(L, rt, TYPE_GUARD, sizeof kind, 1) = kind;
  set_user_value(L, lua_gettop(L), 1, index);
  if (kind == GUARD_RUNNING_SCOPE) queue->running_scopes++;
  if (kind == GUARD_SUPPRESSION) queue->suppressions++;
}

void guard_close(lua_State *L, Runtime *rt, Index guard) {
  GuardKind *state = lua_touserdata(L, guard);
  GuardKind kind = *state;
  if (kind == GUARD_INERT) return;
  *state = GUARD_INERT;
  Index index = push_user_value(L, guard, 1);
  Queue *queue = lua_touserdata(L, index);
  if (kind == GUARD_RUNNING_SCOPE)
    queue->running_scopes--;
  else
    queue->suppressions--;
  queue_update_readiness(L, rt, index);
  if (kind == GUARD_RUNNING_SCOPE && queue->policy == POLICY_SCOPED) {
    checkpoint_by_hand(L, rt, index);
  }
  lua_pop(L, 1);
}
