/*
 * A drain can pause after any job, when a top-level await is woken or a step's budget is spent. So
 * each function here returns false if it has paused, and what it needs in order to go on is kept in
 * the Loop.
 */
#include "drain.h"

#include "../context/context.h"
#include "../failure/events.h"
#include "../failure/failure.h"
#include "../realm/watchdog.h"
#include "../run/long_task.h"
#include "../run/recovery.h"
#include "../run/repair.h"
#include "../run/reports.h"
#include "../sync/semaphore.h"
#include "../timer/clock.h"
#include "../timer/task.h"
#include "../timer/task_source.h"
#include "../timer/task_start.h"
#include "interrupt.h"

static bool has_runnable_jobs(const Runtime *rt) {
  const Queue *queue = default_queue(rt);
  return promise_state(rt)->ready_end > 0 || (queue->ring.size > 0 && !queue_is_blocked(queue));
}

bool drain_has_work(const Runtime *rt) {
  return !list_is_empty(&timer_state(rt)->ticks) || has_runnable_jobs(rt) ||
         rejections_are_waiting(rt);
}

/* [-0, +0, e] */
static void run_first(lua_State *L, Runtime *rt, const Task *list, double now,
                      bool offers_head_start) {
  const Task *task = list->next;
  task_prefetch(task->next->next);
  task_push(L, rt, task);
  Index index = lua_gettop(L);
  if (UNLIKELY(rt->features)) {
    if (rt->features & FEATURE_TIMED) blame_begin_task(L, rt, index);
    if ((rt->features & FEATURE_OBSERVED) && task_is_traced(task))
      task_observe(L, rt, "task", index);
  }
  /* A finalizer may have cancelled it in the meantime. */
  bool ok = task->state != TASK_IN_LIST || task_run(L, rt, index, now, offers_head_start);
  if (UNLIKELY(rt->features)) {
    if (observe_wants_steps(rt)) observe_step(L, rt, "taskEnd", 0);
    if (rt->features & FEATURE_STOPPING) ok = recovery_conclude(L, rt, ok);
  }
  if (UNLIKELY(!ok)) {
    failure_from_error(L, rt);
    report_uncaught(L, rt);
  }
  context_reset(L, rt);
  lua_settop(L, index - 1);
}

/* [-0, +0, e] A steered loop does not pause between ticks, so it needs a limit on them. */
static void limit_steered_ticks(lua_State *L, Runtime *rt) {
  enum { MAX_TICKS = 1000000 };
  if (++edit_loop_state(rt)->steering.tick_count < MAX_TICKS) return;
  edit_loop_state(rt)->steering.tick_count = 0;
  tasks_drop_ticks(L, rt, NULL);
  lua_pushliteral(L, "ticks that queue ticks have kept the run from its next turn");
  failure_wrap(L);
  report_uncaught(L, rt);
}

/* [-0, +0, e] */
static bool run_ticks(lua_State *L, Runtime *rt, const Drain *drain) {
  while (!list_is_empty(&timer_state(rt)->ticks)) {
    run_first(L, rt, &timer_state(rt)->ticks, 0, false);
    if (UNLIKELY(loop_state(rt)->steering.is_on)) limit_steered_ticks(L, rt);
    interrupt_check(L, rt);
    if (drain_must_pause(rt, drain)) return false;
  }
  return true;
}

/* [-1, +0, e] Checkpoints the queue on top, and remembers it if that pauses. */
static bool checkpoint_top(lua_State *L, Runtime *rt, Drain *drain) {
  checkpoint_run(L, rt, lua_gettop(L), drain);
  edit_loop_state(rt)->has_paused_queue = drain->is_paused;
  if (drain->is_paused)
    loop_set_value(L, rt, LOOP_PAUSED_QUEUE);
  else
    lua_pop(L, 1);
  return !drain->is_paused;
}

/* [-0, +0, e] */
static bool resume_checkpoint(lua_State *L, Runtime *rt, Drain *drain) {
  loop_push_value(L, rt, LOOP_PAUSED_QUEUE);
  lua_pushnil(L);
  loop_set_value(L, rt, LOOP_PAUSED_QUEUE);
  edit_loop_state(rt)->has_paused_queue = false;
  const Queue *queue = lua_touserdata(L, -1);
  if (queue == default_queue(rt) || queue->policy == POLICY_AUTO)
    return checkpoint_top(L, rt, drain);
  lua_pop(L, 1);
  return true;
}

/* [-0, +0, e] */
static bool run_checkpoints(lua_State *L, Runtime *rt, Drain *drain) {
  bool is_resumed = loop_state(rt)->has_paused_queue;
  if (is_resumed && !resume_checkpoint(L, rt, drain)) return false;
  do {
    if (!is_resumed && !checkpoint_is_needless(rt, default_queue(rt))) {
      push_root(L, rt, ROOT_DEFAULT_QUEUE);
      if (!checkpoint_top(L, rt, drain)) return false;
    }
    is_resumed = drain->has_begun = false;
    /* Only those that are ready now, or two queues could keep the default one waiting for ever. */
    for (lua_Integer left = promise_state(rt)->ready_end - promise_state(rt)->ready_first; left > 0;
         left--) {
      if (!queue_take_ready(L, rt)) break;
      if (!checkpoint_top(L, rt, drain)) return false;
    }
  } while (has_runnable_jobs(rt));
  return true;
}

/* [-0, +0, e] */
static bool run_drain(lua_State *L, Runtime *rt, Drain *drain) {
  Loop *loop = edit_loop_state(rt);
  drain->id = loop->drain_id;
  for (;;) {
    if (!loop->is_in_checkpoint && !run_ticks(L, rt, drain)) return false;
    loop->is_in_checkpoint = true;
    if (!run_checkpoints(L, rt, drain)) return false;
    loop->is_in_checkpoint = false;
    if (UNLIKELY(recovery_is_due(rt))) {
      recovery_conclude(L, rt, true);
      if (has_runnable_jobs(rt)) continue;
    }
    if (UNLIKELY(repairs_are_waiting(rt))) {
      repairs_run(L, rt);
      if (has_runnable_jobs(rt)) continue;
    }
    if (!list_is_empty(&timer_state(rt)->ticks)) continue;
    if (UNLIKELY(sync_state(rt)->grant_count > 0) && permits_take_back(L, rt)) continue;
    if (!rejections_report(L, rt, false)) return true;
  }
}

/* [-0, +0, e] A step that has run far past its budget need not wait for the drain's end. */
static void report_if_step_was_long(lua_State *L, Runtime *rt) {
  Loop *loop = edit_loop_state(rt);
  double now = program_now(rt);
  double duration = now - loop->task_start;
  if (fmin(duration, now - loop->entered_at) < run_state(rt)->long_task_ms) return;
  loop->task_start = now;
  long_task_report(L, rt, duration);
  loop->task_start = program_now(rt);
}

/* [-0, +0, e] */
static bool finish_long_task(lua_State *L, Runtime *rt, Drain *drain, double duration) {
  bool is_heard = events_heard(rt, EVENT_LONG_TASK);
  long_task_report(L, rt, duration);
  if (!is_heard) return true;
  bool is_done = !drain_has_work(rt) || run_drain(L, rt, drain);
  blame_forget(L, rt);
  edit_loop_state(rt)->task_start = program_now(rt);
  return is_done;
}

/* [-0, +0, e] */
static bool finish_task(lua_State *L, Runtime *rt, Drain *drain) {
  Loop *loop = edit_loop_state(rt);
  if (!run_drain(L, rt, drain)) {
    if (!run_state(rt)->top_level_woken) report_if_step_was_long(L, rt);
    return false;
  }
  double now = program_now(rt);
  double duration = now - loop->task_start;
  loop->is_timing = false;
  loop->task_start = now;
  if (duration >= run_state(rt)->long_task_ms) return finish_long_task(L, rt, drain, duration);
  if (UNLIKELY(run_state(rt)->blame.is_in_use)) blame_forget(L, rt);
  return true;
}

static void begin_task(Runtime *rt) {
  edit_loop_state(rt)->is_timing = true;
  edit_loop_state(rt)->drain_id = next_serial(rt);
  watchdog_begin_period(rt);
}

void drain_begin_own_task(lua_State *L, Runtime *rt) {
  begin_task(rt);
  edit_loop_state(rt)->task_start = program_now(rt);
  if (rt->features & FEATURE_TIMED) blame_begin_here(L, rt);
}

/* Jobs are timed, and starvation is reported, between two jobs. */
static bool allows_head_start(const Runtime *rt, const Drain *drain) {
  return !drain->is_exact && !events_heard(rt, EVENT_LONG_TASK) &&
         run_state(rt)->starvation_jobs >= HEAD_START_JOBS;
}

/* Has the drain go on with the checkpoint that a task has begun, and count its jobs so far. */
static void follow_head_start(Runtime *rt, Drain *drain) {
  Queue *queue = default_queue(rt);
  queue->head_start = HEAD_START_NONE;
  queue->drain = loop_state(rt)->drain_id;
  edit_loop_state(rt)->is_in_checkpoint = drain->has_begun = true;
}

/* The end of one task serves as the start of the next, which saves a reading of the clock. */
bool drain_after_task(lua_State *L, Runtime *rt, Drain *drain) {
  Loop *loop = edit_loop_state(rt);
  if (loop->phase == PHASE_TIMERS) {
    double lag = loop->task_start - loop->batch.next->deadline;
    /* A task that was put off is late by its own realm's doing, and may be no timer at all. */
    if (lag > loop->max_lag_ms && loop->backlogs.due.first == NULL) loop->max_lag_ms = lag;
  }
  begin_task(rt);
  clock_drop_rough_reading(rt);
  run_first(L, rt, &loop->batch, loop->task_start, allows_head_start(rt, drain));
  if (default_queue(rt)->head_start == HEAD_START_TAKEN) follow_head_start(rt, drain);
  return !run_state(rt)->top_level_woken && finish_task(L, rt, drain);
}

bool drain_now(lua_State *L, Runtime *rt, Drain *drain) {
  Loop *loop = edit_loop_state(rt);
  double now = program_now(rt);
  double reported_ms = long_task_take_reported_ms(rt);
  if (!loop->is_timing) {
    begin_task(rt);
    loop->task_start = now;
  } else {
    loop->task_start += loop->left_at != 0 ? now - loop->left_at : reported_ms;
  }
  clock_drop_rough_reading(rt);
  loop->entered_at = now;
  loop->left_at = 0;
  /* A call that the top level has started may have overrun, with no job's end to notice that. */
  if (UNLIKELY(realm_state(rt)->watchdog.overrun != NULL)) recovery_conclude(L, rt, true);
  return finish_task(L, rt, drain);
}
