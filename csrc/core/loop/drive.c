#include "drive.h"

#include <math.h>

#include "../async/await.h"
#include "../async/resumption.h"
#include "../async/scope.h"
#include "../base/errors.h"
#include "../base/stack_walk.h"
#include "../context/belongings.h"
#include "../debug/job_source.h"
#include "../failure/events.h"
#include "../failure/failure.h"
#include "../failure/source.h"
#include "../promise/reaction.h"
#include "../run/blame.h"
#include "../run/recovery.h"
#include "../timer/clock.h"
#include "inspect.h"
#include "interrupt.h"
#include "poller.h"
#include "turn.h"

/* [-0, +0, -] Whether the running code is at the top level, and may run the loop. */
static bool drive_can_wait(lua_State *L, const Runtime *rt) {
  return at_top_level(L, rt) && rt->await_blocker == NULL && !failure_state(rt)->in_observer &&
         !rt->closed && !in_finalizer(L);
}

bool drive_can_await(lua_State *L, const Runtime *rt) {
  return can_yield_to_base(rt, L) && drive_can_wait(base_thread(rt, L), rt);
}

void drive_check_top_level(lua_State *L, Runtime *rt, const char *name) {
  if (drive_can_wait(L, rt)) return;
  reserve_stack(L, 0);
  push_source_of_caller(L, rt);
  const char *source = lua_tostring(L, -1);
  lua_pushfstring(L, "%s%s'%s' works only at the top level, %s", source ? source : "",
                  source ? ": " : "", name,
                  "not inside a coroutine, an async function or a callback");
  lua_error(L);
}

/* [-0, +1, -] Tells the watcher of the error on top, and pushes its answer, or else nil. */
static bool ask_watcher(lua_State *L, const Runtime *rt, const char *kind) {
  if (loop_push_value(L, rt, LOOP_WATCHER) == LUA_TNIL) return false;
  lua_pushvalue(L, -2);
  lua_pushstring(L, kind);
  return lua_pcall(L, 2, 1, 0) == LUA_OK && lua_toboolean(L, -1);
}

/*
 * [-1, +(0|1), -] Tells the watcher of the error on top, and returns whether the loop goes on. An
 * error that must be raised, at once or in the end, is left at `kept`.
 */
static bool survive(lua_State *L, const Runtime *rt, const char *kind, Index kept) {
  bool goes_on = ask_watcher(L, rt, kind);
  if (goes_on && lua_isboolean(L, -1)) {
    lua_pop(L, 2);
    return true;
  }
  lua_copy(L, goes_on ? -1 : -2, kept);
  lua_settop(L, kept);
  return goes_on;
}

/* [-0, +(0|1), m] As `survive`, but it also returns false if the limit has not passed. */
static bool survive_time_limit(lua_State *L, Runtime *rt, Index kept) {
  double limit = loop_state(rt)->settings.time_limit;
  if (limit == 0 || system_clock() < limit) return false;
  inspect_push_error(L, rt, "TimeoutError", "the time limit has passed");
  return survive(L, rt, "timeLimit", kept);
}

/* [-0, +0, v] Says whether the limit had passed, and the watcher has put it off. */
static bool check_time_limit(lua_State *L, Runtime *rt) {
  Index kept = lua_gettop(L) + 1;
  bool is_put_off = survive_time_limit(L, rt, kept);
  if (lua_gettop(L) == kept) lua_error(L);
  return is_put_off;
}

/*
 * [-0, +(0|1), e] `run_below_top_level`. A coroutine that awaits at the top level need not yield.
 * It has the main thread run the loop, so that jobs and tasks find everything as they always do.
 */
static bool run_on_main_thread(lua_State *L, Runtime *rt, Body body, Turn *turn) {
  if (L == rt->main_thread) return run_below_top_level(L, rt, body, turn, 0);
  Resumption resumption;
  resumption_begin(rt, &resumption, L, rt->main_thread, BY_TOP_LEVEL);
  bool ok = run_below_top_level(rt->main_thread, rt, body, turn, 0);
  resumption_end(rt, &resumption);
  if (!ok) lua_xmove(rt->main_thread, L, 1);
  return ok;
}

/* [-0, +0, m] Tells the tracer of a step of the top level's. `promise` may be 0. */
COLD static void observe_top_level(lua_State *L, Runtime *rt, const char *step, Index promise) {
  if (!observe_wants_steps(rt)) return;
  reserve_stack(L, 0);
  mark_chunk_names(rt, true);
  push_source_of_caller(L, rt);
  mark_chunk_names(rt, false);
  if (promise != 0) lua_pushvalue(L, promise);
  observe_step(L, rt, step, promise != 0 ? 2 : 1);
}

/*
 * [-0, +0, -] Code after a top-level await counts as part of the paused task, but work by the host
 * does not. Only the command is sure to keep the state on this thread meanwhile.
 */
static void leave_task(lua_State *L, Runtime *rt) {
  Loop *loop = edit_loop_state(rt);
  bool goes_on = run_state(rt)->top_level_woken;
  if (loop->is_timing && !goes_on) loop->left_at = program_now(rt);
  clock_drop_rough_reading(rt);
  if (!goes_on) blame_end_stretch(L, rt);
  blame_give_control(rt, goes_on && interrupt_is_listening(rt));
}

/* [-0, +0, e] Returns false if the body was ended by an error, which it pushes. */
static bool drive(lua_State *L, Runtime *rt, Body body, Turn *turn) {
  Loop *loop = edit_loop_state(rt);
  reserve_stack(L, 0);
  if (UNLIKELY(rt->features & FEATURE_OBSERVED)) observe_top_level(L, rt, "loop", 0);
  turn->drain.can_pause = true;
  const Scope *scope = current_context(rt)->scope;
  bool is_script = scope != NULL && scope->is_hidden && !scope->is_root;
  loop->script_scope = is_script && !turn->outlasts_script ? scope : NULL;
  blame_take_control(rt);
  bool ok = run_on_main_thread(L, rt, body, turn);
  loop->script_scope = NULL;
  if (!ok) default_queue(rt)->head_start = HEAD_START_NONE;
  leave_task(L, rt);
  if (UNLIKELY(rt->features & FEATURE_OBSERVED)) observe_top_level(L, rt, "loopEnd", 0);
  return ok;
}

static Turn blocking_turn(lua_State *L, Runtime *rt) {
  check_time_limit(L, rt);
  return (Turn){.drain = {.deadline = loop_state(rt)->settings.time_limit}, .may_block = true};
}

/* [-0, +0, e] `beforeExit` listeners have a last chance to add work. Returns false if paused. */
static bool announce_exit(lua_State *L, Runtime *rt, Turn *turn) {
  if (!events_heard(rt, EVENT_BEFORE_EXIT)) return true;
  drain_begin_own_task(L, rt);
  events_emit(L, rt, EVENT_BEFORE_EXIT, 0);
  return drain_now(L, rt, &turn->drain);
}

static void run_while_alive(lua_State *L, Runtime *rt, void *data) {
  Turn *turn = data;
  if (!drain_now(L, rt, &turn->drain)) return;
  for (;;) {
    /* A signal may have set the limit in the meantime. */
    turn->drain.deadline = loop_state(rt)->settings.time_limit;
    if (loop_state(rt)->phase == PHASE_NONE && !turn_is_needed(L, rt)) {
      if (!announce_exit(L, rt, turn) || !turn_is_needed(L, rt)) return;
    }
    if (!turn_run(L, rt, turn) || drain_must_pause(rt, &turn->drain)) return;
  }
}

/* [-0, +0, -] `resume` catches an error as `pcall` does, and `wrap` passes it on. */
static bool would_be_caught(lua_State *L, const Runtime *rt) {
  for (const Resumption *each = resumption_of(rt, L); each; each = resumption_outside(each)) {
    if (each->kind == BY_RESUME || has_protected_call(each->resumer, rt)) return true;
  }
  return has_protected_call(L, rt);
}

/* [-0, +0, v] With nothing to catch the reason, only an error's own text can show its traceback. */
static void raise_at_top_level(lua_State *L, Runtime *rt, Index failure) {
  if (would_be_caught(L, rt)) raise_failure(L, rt, failure);
  lua_getiuservalue(L, failure, FAILURE_REASON);
  failure_record(L, rt, L, 1);
  failure_join(L, failure);
  for (const Resumption *each = resumption_of(rt, L); each; each = resumption_outside(each))
    failure_add_resumer(L, rt, each->resumer);
  observe_failure(L, rt, failure + 1, EVENT_UNCAUGHT_ERROR);
  raise_uncaught(L, rt, failure + 1, "");
}

/* [-0, +0, -] An await that has ended in an error must not wake a later one. */
static void withdraw_waker(lua_State *L, Index promise, Index waker) {
  if (promise != 0 && node_at(L, promise)->outcome == OUTCOME_PENDING &&
      node_at(L, waker)->input == OUTCOME_PENDING)
    reactions_remove(L, promise, waker);
  node_at(L, waker)->role = ROLE_NONE;
}

/* A realm's closer. Its argument is a waker, and upvalue 2 is the promise that this waits on. */
static int wake_visitor(lua_State *L) {
  enum { WAKER = 1, PROMISE };
  reserve_stack(L, 0);
  lua_pushvalue(L, lua_upvalueindex(2));
  if (!reactions_prepare_removal(L, PROMISE, WAKER)) return 0;
  reactions_remove(L, PROMISE, WAKER);
  node_at(L, PROMISE)->is_handled = true;
  job_enqueue(L, upvalue_runtime(L), WAKER);
  return 0;
}

/* [-0, +0, e] Has an await in a bound function end when the current realm closes. */
static void wake_at_close(lua_State *L, Runtime *rt, Index promise, Index waker) {
  /* Until it is on the promise's list, it must not seem to be there. */
  node_at(L, waker)->input = OUTCOME_NO_VALUE;
  lua_pushvalue(L, promise);
  push_closure(L, rt, wake_visitor, 1);
  realm_own(L, rt, waker, lua_gettop(L), 0);
  lua_pop(L, 1);
}

/* [-0, +0, m] */
static const char *explain_deadlock(lua_State *L, Runtime *rt) {
  if (queue_is_blocked(default_queue(rt)))
    return "this await cannot end while a scope or suppression holds the queue";
  if (inspect_finds_paused_timer(L, rt))
    return "nothing is left that could settle what this awaits, but the timers of a paused clock";
  return "nothing is left that could settle what this awaits";
}

/* [-0, +0, v] */
static void raise_deadlock(lua_State *L, Runtime *rt) {
  inspect_push_error(L, rt, "DeadlockError", explain_deadlock(L, rt));
  lua_error(L);
}

/*
 * [-0, +(0|1), e] Runs the loop until the top level is woken, and says whether it was. It pushes an
 * error that the await must raise. A `pcall` around an await is there for the await's own promise,
 * so the watcher hears of any other error first.
 */
static bool drive_until_woken(lua_State *L, Runtime *rt, bool outlasts_script) {
  Index kept = lua_gettop(L) + 1;
  for (;;) {
    Turn turn = {.may_block = true, .outlasts_script = outlasts_script};
    turn.drain.deadline = loop_state(rt)->settings.time_limit;
    bool ok = drive(L, rt, run_while_alive, &turn);
    bool is_woken = run_state(rt)->top_level_woken;
    set_top_level_woken(rt, false);
    bool goes_on =
        ok ? !is_woken && survive_time_limit(L, rt, kept) : survive(L, rt, "await", kept);
    if (is_woken || !goes_on) return is_woken;
  }
}

/* [-0, +0, e] Runs the loop until a job for the promise has its turn. With 0, for a plain value. */
static void run_until_settled(lua_State *L, Runtime *rt, Index promise) {
  check_time_limit(L, rt);
  if (UNLIKELY(rt->features & FEATURE_OBSERVED)) observe_top_level(L, rt, "await", promise);
  /* An await that begins after the script was stopped is part of its clean-up. */
  bool outlasts_script = context_may_be_cancelled(current_context(rt));
  /* In a bound function it has a realm, whose queue and whose close must not keep it asleep. */
  job_new(L, rt, KIND_WAKER, sizeof(Node), JOB_INPUT)->needs_routing = false;
  Index waker = lua_gettop(L);
  if (current_context(rt)->realm->is_closed) promise = 0;
  if (promise != 0 && current_context(rt)->is_in_realm) wake_at_close(L, rt, promise, waker);
  if (promise != 0)
    reaction_attach(L, rt, promise, waker);
  else
    job_enqueue(L, rt, waker);
  bool is_woken = drive_until_woken(L, rt, outlasts_script);
  if (!is_woken) withdraw_waker(L, promise, waker);
  if (UNLIKELY(rt->features & FEATURE_OBSERVED))
    observe_top_level(L, rt, is_woken ? "woken" : "stuck", 0);
  if (lua_gettop(L) > waker) lua_error(L);
  if (!is_woken) raise_deadlock(L, rt);
  lua_pop(L, 1);
  if (UNLIKELY(current_context(rt)->realm->is_closed)) {
    push_closed_realm_error(L, rt);
    lua_error(L);
  }
  if (promise == 0) return;
  Index result = slot_push(L, promise, PROMISE_RESULT);
  if (check_voided(L, node_at(L, promise)->outcome) == OUTCOME_REJECTED)
    raise_at_top_level(L, rt, result);
  lua_pop(L, 1);
}

static int return_values(lua_State *L, Index promise) {
  slot_get(L, promise, PROMISE_RESULT);
  return expand_result(L, node_at(L, promise)->outcome);
}

int drive_await(lua_State *L, Runtime *rt) {
  if (!drive_can_await(L, rt)) return await_refuse(L, rt, "await");
  if (!lua_checkstack(rt->main_thread, HELPER_SLOTS)) return luaL_error(L, "stack overflow");
  reserve_stack(L, 0);
  bool is_promise = await_find_promise(L, rt) != NULL;
  run_until_settled(L, rt, is_promise ? 1 : 0);
  return is_promise ? return_values(L, 1) : lua_gettop(L);
}

int drive_run(lua_State *L, Runtime *rt) {
  bool has_promise = lua_gettop(L) > 0;
  reserve_stack(L, 0);
  if (has_promise) run_until_settled(L, rt, 1);
  do {
    Turn turn = blocking_turn(L, rt);
    if (!drive(L, rt, run_while_alive, &turn)) lua_error(L);
  } while (check_time_limit(L, rt));
  return has_promise ? return_values(L, 1) : 0;
}

static void run_one_turn(lua_State *L, Runtime *rt, void *data) {
  Turn *turn = data;
  turn->drain.is_paused = !drain_now(L, rt, &turn->drain) || !turn_run(L, rt, turn);
}

double drive_ms_until_due(lua_State *L, Runtime *rt) {
  if (!turn_is_needed(L, rt)) return -1;
  return poller_shorten(L, rt, fmax(turn_next_due(rt) - program_now(rt), 0));
}

double drive_step(lua_State *L, Runtime *rt, double budget_ms) {
  Turn turn = blocking_turn(L, rt);
  turn.may_block = false;
  if (budget_ms != HUGE_VAL) {
    turn.drain.deadline = system_clock() + budget_ms;
    turn.drain.is_exact = true;
  }
  if (!drive(L, rt, run_one_turn, &turn)) lua_error(L);
  return turn.drain.is_paused ? 0 : drive_ms_until_due(L, rt);
}

static void run_drain_only(lua_State *L, Runtime *rt, void *data) {
  drain_now(L, rt, &((Turn *)data)->drain);
}

void drive_drain(lua_State *L, Runtime *rt, bool ends_turn) {
  Turn turn = blocking_turn(L, rt);
  turn.may_block = false;
  bool has_turn = ends_turn && loop_state(rt)->phase != PHASE_NONE;
  if (!drive(L, rt, has_turn ? run_one_turn : run_drain_only, &turn)) lua_error(L);
  check_time_limit(L, rt);
}

void drive_set_virtual_time(Runtime *rt, bool is_virtual) {
  if (is_virtual == timer_state(rt)->program_clock.is_virtual || loop_state(rt)->steering.is_on)
    return;
  clock_set_virtual(rt, is_virtual);
  edit_loop_state(rt)->silent_ms = 0;
  if (is_virtual) edit_loop_state(rt)->task_start = program_now(rt);
}

static void run_to_horizon(lua_State *L, Runtime *rt, void *data) {
  Turn *turn = data;
  if (!drain_now(L, rt, &turn->drain)) return;
  do {
    if (!turn_run(L, rt, turn) || drain_must_pause(rt, &turn->drain)) return;
  } while (timer_state(rt)->program_clock.is_virtual &&
           (timer_state(rt)->program_clock.virtual_now < turn->horizon ||
            turn_next_due(rt) <= turn->horizon));
}

void drive_advance(lua_State *L, Runtime *rt, double ms) {
  Turn turn = blocking_turn(L, rt);
  turn.has_horizon = true;
  turn.horizon = timer_state(rt)->program_clock.virtual_now + ms;
  if (!drive(L, rt, run_to_horizon, &turn)) lua_error(L);
  check_time_limit(L, rt);
}

/* A woken top level pauses the loop after one job or task, which is just what a single step is. */
static void run_batch(lua_State *L, Runtime *rt, void *data) {
  Drain *drain = &((Turn *)data)->drain;
  bool goes_on =
      !drain_has_work(rt) || (drain_now(L, rt, drain) && !run_state(rt)->top_level_woken);
  while (goes_on && !list_is_empty(&loop_state(rt)->batch))
    goes_on = drain_after_task(L, rt, drain) && !drain_must_pause(rt, drain);
  set_top_level_woken(rt, false);
  if (loop_state(rt)->is_timing && !drain_has_work(rt)) drain_now(L, rt, drain);
}

void drive_batch(lua_State *L, Runtime *rt, bool is_single) {
  Turn turn = blocking_turn(L, rt);
  turn.drain.is_exact = true;
  set_top_level_woken(rt, is_single);
  bool ok = drive(L, rt, run_batch, &turn);
  set_top_level_woken(rt, false);
  if (!ok) lua_error(L);
}

void drive_end_termination(lua_State *L, Runtime *rt) {
  edit_loop_state(rt)->is_in_checkpoint = false;
  recovery_end_termination(L, rt);
}
