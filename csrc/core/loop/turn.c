#include "turn.h"

#include <math.h>

#include "../async/scope.h"
#include "../async/start.h"
#include "../realm/watchdog.h"
#include "../run/core.h"
#include "../timer/subclock.h"
#include "../timer/task.h"
#include "../timer/task_start.h"
#include "backlog.h"
#include "interrupt.h"
#include "mailbox.h"
#include "poller.h"

/*
 * Once the command's script has been stopped and has unwound, the top level must not go on waiting
 * for what the script has detached.
 */
static bool script_has_unwound(lua_State *L, Runtime *rt) {
  const Scope *scope = loop_state(rt)->script_scope;
  return scope != NULL && scope->is_cancelled && scope->members.count == 0 &&
         !shields_are_pending(L, rt);
}

/* A thread posts before it lets go of the mailbox, so the two are read in the opposite order. */
bool turn_is_needed(lua_State *L, Runtime *rt) {
  const Loop *loop = loop_state(rt);
  if (script_has_unwound(L, rt)) return drain_has_work(rt);
  return timer_state(rt)->referenced_total > 0 || drain_has_work(rt) ||
         mailbox_expects_posts(loop) || mailbox_has_posts(loop) || poller_is_alive(L, rt);
}

static inline double find_next_due(const Runtime *rt, bool counts_real_timers) {
  const Timers *timers = timer_state(rt);
  const Loop *loop = loop_state(rt);
  if (drain_has_work(rt) || !list_is_empty(&loop->batch) || backlogs_have_tasks(rt) ||
      !list_is_empty(&timers->overdue) || timers->referenced[TASK_IMMEDIATE] > 0 ||
      !list_is_empty(&timers->completions) || mailbox_has_posts(loop) ||
      (counts_real_timers && clock_ms_until_due(&timers->real_clock) == 0)) {
    return -HUGE_VAL;
  }
  double due = clock_next_due(&timers->program_clock);
  return list_is_empty(&timers->frames) ? due : fmin(due, timers->frame_due);
}

double turn_next_due(const Runtime *rt) {
  return find_next_due(rt, true);
}

/* [-0, +0, e] */
static void wait_really(lua_State *L, Runtime *rt, const Turn *turn, double ms) {
  if (turn->drain.deadline != 0) ms = fmin(ms, turn->drain.deadline - system_clock());
  watchdog_raise_if_terminated(L, rt);
  poller_wait(L, rt, fmax(ms, 0));
  watchdog_raise_if_terminated(L, rt);
  interrupt_check(L, rt);
}

static bool is_real_interval_due(const Runtime *rt) {
  const Clock *clock = &timer_state(rt)->real_clock;
  return clock_ms_until_due(clock) == 0 && heap_first(&clock->heap)->kind == TASK_REAL_INTERVAL;
}

/*
 * [-0, +0, e] Time jumps only when nothing else could have happened first. The library's intervals
 * never stop, so one that ends the wait does not break the silence, which the next wait continues.
 */
static void wait_virtually(lua_State *L, Runtime *rt, const Turn *turn, double due) {
  if (poller_is_alive(L, rt) || mailbox_expects_posts(loop_state(rt)) ||
      count_real_references(timer_state(rt)) > 0) {
    Loop *loop = edit_loop_state(rt);
    double start = system_clock() - loop->silent_ms, silence_ms = loop->settings.silence_ms;
    wait_really(L, rt, turn, silence_ms > 0 ? silence_ms - loop->silent_ms + 1 : 0);
    double silent_ms = system_clock() - start;
    bool is_interval = is_real_interval_due(rt), has_work = find_next_due(rt, !is_interval) < due;
    loop->silent_ms = is_interval && !has_work && silent_ms < silence_ms ? silent_ms : 0;
    if (silent_ms < silence_ms || has_work) return;
  }
  clock_jump(rt, due);
}

/* [-0, +0, e] */
static void wait_for_work(lua_State *L, Runtime *rt, const Turn *turn) {
  double due = turn->has_horizon ? fmin(turn_next_due(rt), turn->horizon) : turn_next_due(rt);
  double ms = turn->may_block && due != -HUGE_VAL ? due - program_now(rt) : 0;
  if (ms <= 0 || (!turn->has_horizon && !turn_is_needed(L, rt)))
    wait_really(L, rt, turn, 0);
  else if (timer_state(rt)->program_clock.is_virtual && due != HUGE_VAL)
    wait_virtually(L, rt, turn, due);
  else
    wait_really(L, rt, turn, ms);
}

/* [-0, +0, e] Fills the batch for the next phase. Returns false if it has paused. */
static bool begin_next_phase(lua_State *L, Runtime *rt, Turn *turn) {
  Loop *loop = edit_loop_state(rt);
  switch (loop->phase) {
  case PHASE_NONE:
    loop->turns++;
    backlogs_begin_turn(rt);
    loop->phase = PHASE_TIMERS;
    loop->task_start = program_now(rt);
    clock_collect_overdue(rt, &loop->batch);
    if (UNLIKELY(context_state(rt)->has_clocks))
      subclocks_collect_due(L, rt, loop->task_start, &loop->batch);
    else
      clock_collect_due(rt, TASK_TIMEOUT, loop->task_start, &loop->batch);
    return true;
  case PHASE_TIMERS:
    loop->phase = PHASE_IO;
    if (!loop->steering.is_on) wait_for_work(L, rt, turn);
    loop->task_start = program_now(rt);
    tasks_take(rt, TASK_COMPLETION, &loop->batch);
    if (!loop->steering.is_on)
      clock_collect_due(rt, TASK_REAL_TIMEOUT, loop->polled_at, &loop->batch);
    return !drain_has_work(rt) || drain_now(L, rt, &turn->drain);
  case PHASE_IO:
    loop->phase = PHASE_IMMEDIATES;
    tasks_take(rt, TASK_IMMEDIATE, &loop->batch);
    return true;
  default:
    loop->phase = PHASE_FRAME;
    clock_begin_frame(rt, loop->task_start);
    tasks_take(rt, TASK_FRAME, &loop->batch);
    return true;
  }
}

static bool is_last_phase(const Runtime *rt) {
  const Loop *loop = loop_state(rt);
  if (loop->phase != PHASE_IMMEDIATES) return loop->phase == PHASE_FRAME;
  return list_is_empty(&timer_state(rt)->frames) || loop->task_start < timer_state(rt)->frame_due;
}

/* [-0, +0, m] */
static void end_turn(lua_State *L, Runtime *rt) {
  edit_loop_state(rt)->phase = PHASE_NONE;
  clock_end_frame(rt);
  tasks_trim(L, rt);
  core_keep_watching_collector(L, rt);
}

void turn_begin_phase(lua_State *L, Runtime *rt) {
  if (is_last_phase(rt)) end_turn(L, rt);
  begin_next_phase(L, rt, &(Turn){0});
}

bool turn_run(lua_State *L, Runtime *rt, Turn *turn) {
  for (;;) {
    while (backlogs_choose_task(L, rt)) {
      if (!drain_after_task(L, rt, &turn->drain)) return false;
      if (drain_must_pause(rt, &turn->drain)) return false;
    }
    if (is_last_phase(rt)) break;
    if (!begin_next_phase(L, rt, turn)) return false;
  }
  end_turn(L, rt);
  return true;
}
