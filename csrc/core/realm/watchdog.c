/*
 * A hook is the only way into running Lua code, and it slows that code down. So it is set only
 * while a realm with a time limit is the current one, while one with a memory limit may have passed
 * that, or once the host has allowed termination.
 * Coroutines take it from the thread that makes them. Each counts its instructions from zero, so
 * calls are counted too. When the time has come it raises at every instruction, so that no `pcall`
 * gets any further.
 */
#include "watchdog.h"

#include <math.h>
#include <stdio.h>

#include "../async/resumption.h"
#include "../base/debug_hook.h"
#include "../base/errors.h"
#include "../base/library_code.h"
#include "../base/stack_walk.h"
#include "../context/belongings.h"
#include "../context/context.h"
#include "../debug/traceback.h"
#include "../promise/values.h"
#include "memory_limit.h"

#define INSTRUCTIONS_PER_CHECK 250
#define CALLS_PER_CHECK 64

/* A realm whose maker has a limit has one too, so those with a limit are all at the start. */
static void charge_turn(Watchdog *watchdog, Realm *realm, double ms) {
  for (; realm != NULL && realm->limit_ms > 0; realm = realm->maker) {
    if (realm->turn != watchdog->turn) realm->turn_ms = 0;
    realm->turn = watchdog->turn;
    realm->turn_ms += ms;
    if (realm->turn_ms >= realm->limit_ms) watchdog->is_rationing = true;
  }
}

bool watchdog_has_spent_turn(const Runtime *rt, const Realm *realm) {
  for (; realm != NULL && realm->limit_ms > 0; realm = realm->maker) {
    if (realm->turn == realm_state(rt)->watchdog.turn && realm->turn_ms >= realm->limit_ms)
      return true;
  }
  return false;
}

/* Charges the current realm for its time so far. */
static void charge_realm(Runtime *rt) {
  Watchdog *watchdog = &edit_realm_state(rt)->watchdog;
  if (watchdog->realm == NULL) return;
  double now = clock_outside_hooks(rt);
  if (watchdog->since < rt->hook_retaken_at) watchdog->since = rt->hook_retaken_at;
  double ms = now > watchdog->since ? now - watchdog->since : 0;
  watchdog->realm->used_ms += ms;
  charge_turn(watchdog, watchdog->realm, ms);
  watchdog->since = now;
}

/* [-1, +1, m] Replaces a message with an error that also says where the running code is. */
static void make_stop(lua_State *L, Runtime *rt, const char *name) {
  traceback_push_current(L, rt, lua_gettop(L));
  lua_remove(L, -2);
  make_error(L, rt, name);
}

void watchdog_push_termination(lua_State *L, Runtime *rt) {
  push_root(L, rt, ROOT_TERMINATION);
  if (lua_toboolean(L, -1)) return;
  lua_pop(L, 1);
  lua_pushliteral(L, "execution was terminated");
  make_stop(L, rt, "AbortError");
  lua_pushvalue(L, -1);
  set_root(L, rt, ROOT_TERMINATION);
}

/* [-0, +1, -] Pushes the realm whose time limit applies. */
static void push_watched_realm(lua_State *L, const Runtime *rt) {
  if (current_context(rt)->realm == realm_state(rt)->watchdog.guest.host)
    push_root(L, rt, ROOT_GUEST);
  else
    context_push_part(L, rt, CONTEXT_REALM);
}

/* [-2, +0, -] Takes a realm, and the error that stops it. */
static void begin_overrun(lua_State *L, Runtime *rt, bool is_for_memory) {
  Watchdog *watchdog = &edit_realm_state(rt)->watchdog;
  lua_setiuservalue(L, -2, REALM_OVERRUN);
  watchdog->overrun = lua_touserdata(L, -1);
  watchdog->is_for_memory = is_for_memory;
  set_overrun_realm(L, rt);
  update_stopping(rt);
}

/* [-0, +1, -] */
static void push_error_of_overrun(lua_State *L, const Runtime *rt) {
  push_root(L, rt, ROOT_OVERRUN);
  replace_with_user_value(L, REALM_OVERRUN);
}

/* [-0, +1, m] */
static void push_time_overrun(lua_State *L, Runtime *rt) {
  const Realm *realm = realm_state(rt)->watchdog.realm;
  if (realm_state(rt)->watchdog.overrun != realm) {
    push_watched_realm(L, rt);
    const char *name = lua_tostring(L, push_user_value(L, lua_gettop(L), REALM_NAME));
    char limit[32];
    (void)snprintf(limit, sizeof limit, "%.14g", realm->limit_ms);
    lua_pushfstring(L, "realm '%s' ran past its time limit of %s ms", name, limit);
    lua_remove(L, -2);
    make_stop(L, rt, "TimeoutError");
    begin_overrun(L, rt, false);
  }
  push_error_of_overrun(L, rt);
}

/* The realm whose memory limit stops the current one, or NULL. */
static const Realm *find_condemned(const Runtime *rt) {
  return memory_find_condemned(current_context(rt)->realm);
}

/* A traceback of other code would only mislead. The error itself must not be refused. */
void watchdog_begin_memory_overrun(lua_State *L, Runtime *rt) {
  const Realm *realm = lua_touserdata(L, -1);
  if (realm_state(rt)->watchdog.overrun == realm) {
    lua_pop(L, 1);
    return;
  }
  AccountId payer = ledger_suspend(rt);
  memory_push_complaint(L, lua_gettop(L));
  if (find_condemned(rt) == realm)
    make_stop(L, rt, "MemoryError");
  else
    make_error(L, rt, "MemoryError");
  ledger_resume(rt, payer);
  begin_overrun(L, rt, true);
}

/* [-0, +(0|1), m] Pushes the error that stops the current realm for its memory, if any does. */
static bool push_memory_overrun(lua_State *L, Runtime *rt) {
  const Realm *condemned = find_condemned(rt);
  if (condemned == NULL) return false;
  context_push_part(L, rt, CONTEXT_REALM);
  while (lua_touserdata(L, -1) != condemned) replace_with_user_value(L, REALM_MAKER);
  watchdog_begin_memory_overrun(L, rt);
  push_error_of_overrun(L, rt);
  return true;
}

/* As far as is known without a look at the clock. */
static bool is_overdue(const Runtime *rt) {
  const Watchdog *watchdog = &realm_state(rt)->watchdog;
  if (watchdog_is_terminating(rt)) return true;
  if (find_condemned(rt) != NULL) return true;
  if (watchdog->realm == NULL) return false;
  return watchdog->realm->used_ms > watchdog->realm->limit_ms ||
         (watchdog->is_unwinding && watchdog->realm == watchdog->overrun);
}

/* Code that has been refused memory must not go on as if it had not. */
static bool was_refused(const Runtime *rt) {
  const Realm *condemned = find_condemned(rt);
  return condemned != NULL && condemned->memory->refused_bytes > 0;
}

/* Lua turns hooks off only on the thread that is in one, and a debugger may resume a coroutine. */
static bool is_debuggers_coroutine(const Runtime *rt, const lua_State *thread) {
  if (rt->in_other_hook == NULL) return false;
  for (const Resumption *each = resumption_of(rt, thread); each; each = resumption_outside(each)) {
    if (hook_has_paused(rt, each->resumer)) return true;
  }
  return false;
}

/* The tracer soon returns, and a stop inside it would be reported as its own failure. */
static bool is_in_tracer(lua_State *L, const Runtime *rt, lua_Debug *frame) {
  return failure_state(rt)->in_observer && lua_getinfo(L, "S", frame) && is_library_code(rt, frame);
}

static void check_time(lua_State *L, lua_Debug *frame);

/* Has a thread check the time now and then, or at every instruction if it must stop. */
static void watch(lua_State *thread, Runtime *rt, bool must_stop) {
  HookRequest request = {.callback = check_time,
                         .mask = LUA_MASKCOUNT | LUA_MASKCALL,
                         .count = must_stop ? 1 : INSTRUCTIONS_PER_CHECK};
  hook_request(thread, rt, HOOK_WATCHDOG, request);
}

static void check_time(lua_State *L, lua_Debug *frame) {
  Runtime *rt = runtime_find(L);
  Watchdog *watchdog = &edit_realm_state(rt)->watchdog;
  if (!watchdog_is_terminating(rt) && is_debuggers_coroutine(rt, L)) return;
  bool is_call = frame->event == LUA_HOOKCALL || frame->event == LUA_HOOKTAILCALL;
  if (!is_call || ++watchdog->calls % CALLS_PER_CHECK == 0) charge_realm(rt);
  if (!is_call && current_context(rt)->realm->memory != NULL) memory_examine(L, rt);
  bool must_stop = is_overdue(rt);
  if (is_call && !must_stop) return;
  if (must_stop || watchdog->realm != NULL || watchdog->request != NULL)
    watch(L, rt, must_stop);
  else
    hook_withdraw(L, rt, HOOK_WATCHDOG);
  if (is_call || !must_stop || is_in_tracer(L, rt, frame)) return;
  if (!watchdog->is_unwinding && !was_refused(rt) && receipt_take_grace(rt)) return;
  if (library_puts_off_stop(L, rt, frame, &watchdog->put_off)) return;
  reserve_stack(L, 0);
  if (watchdog_is_terminating(rt))
    watchdog_push_termination(L, rt);
  else if (!push_memory_overrun(L, rt))
    push_time_overrun(L, rt);
  raise_past_handler(L, rt);
}

void watchdog_watch_thread(lua_State *thread, Runtime *rt) {
  watch(thread, rt, is_overdue(rt));
}

void watchdog_alert_thread(lua_State *thread, Runtime *rt) {
  watch(thread, rt, true);
}

void watchdog_alert(Runtime *rt) {
  if (current_context(rt)->realm->memory == NULL) return;
  watch(running_thread(rt), rt, true);
  hook_apply(rt->main_thread, rt);
  for (const Activation *active = async_state(rt)->active; active != NULL; active = active->outer)
    hook_apply(active->thread, rt);
}

void watchdog_explain_no_memory(lua_State *L, Runtime *rt) {
  if (current_context(rt)->realm->memory == NULL) return;
  reserve_stack(L, 0);
  memory_examine(L, rt);
  if (push_memory_overrun(L, rt)) lua_replace(L, -2);
}

void watchdog_watch_unwinding(lua_State *thread, Runtime *rt) {
  edit_realm_state(rt)->watchdog.put_off = 0;
  watchdog_watch_thread(thread, rt);
}

void watchdog_allow_termination(Runtime *rt, SharedInt *request) {
  edit_realm_state(rt)->watchdog.request = request;
  set_feature(rt, FEATURE_STOPPING, true);
  watchdog_watch_thread(rt->main_thread, rt);
}

void watchdog_follow_context(lua_State *L, Runtime *rt) {
  Watchdog *watchdog = &edit_realm_state(rt)->watchdog;
  Realm *realm = current_context(rt)->realm;
  if (realm == watchdog->guest.host) realm = watchdog->guest.realm;
  if (realm->limit_ms == 0) realm = NULL;
  if (realm == watchdog->realm) return;
  if (watchdog->realm != NULL) hook_reclaim(L, rt);
  charge_realm(rt);
  watchdog->realm = realm;
  if (realm != NULL) {
    bool is_from_top = rt->depth == 0 && async_state(rt)->active == NULL;
    if (realm->period != watchdog->period || (is_from_top && realm->top_level_visits == 0))
      realm->used_ms = 0;
    realm->period = watchdog->period;
    watchdog->since = clock_outside_hooks(rt);
    watchdog_watch_thread(L, rt);
  } else if (watchdog->request == NULL) {
    hook_withdraw(L, rt, HOOK_WATCHDOG);
  }
}

Absence watchdog_begin_absence(const Runtime *rt) {
  const Watchdog *watchdog = &realm_state(rt)->watchdog;
  if (watchdog->realm == NULL) return (Absence){0};
  return (Absence){watchdog->realm, clock_outside_hooks(rt), watchdog->period};
}

/* In a new period, the top level has waited in the meantime. */
void watchdog_end_absence(Runtime *rt, Absence absence) {
  enum { SHARES = 10 };
  Watchdog *watchdog = &edit_realm_state(rt)->watchdog;
  if (absence.realm == NULL || absence.period != watchdog->period) return;
  double ms = fmin(clock_outside_hooks(rt) - absence.since, absence.realm->limit_ms / SHARES);
  absence.realm->used_ms += ms;
  charge_turn(watchdog, absence.realm, ms);
}

const Realm *watchdog_swap_guest(lua_State *L, Runtime *rt, Index slot, const Realm *host) {
  const Realm *before = realm_state(rt)->watchdog.guest.host;
  edit_realm_state(rt)->watchdog.guest = (Guest){lua_touserdata(L, slot), host};
  push_root(L, rt, ROOT_GUEST);
  lua_pushvalue(L, slot);
  set_root(L, rt, ROOT_GUEST);
  lua_replace(L, slot);
  watchdog_follow_context(L, rt);
  return before;
}

void watchdog_end_overrun(lua_State *L, Runtime *rt, Realm *realm) {
  Watchdog *watchdog = &edit_realm_state(rt)->watchdog;
  lua_pushboolean(L, false);
  set_overrun_realm(L, rt);
  forget_raised_error(L, rt);
  if (watchdog->is_for_memory) memory_note_stopped(rt, realm->memory);
  watchdog->overrun = NULL;
  update_stopping(rt);
  watchdog->is_unwinding = false;
  watchdog->put_off = 0;
  charge_realm(rt);
  realm->used_ms = 0;
}

void watchdog_end_termination(lua_State *L, Runtime *rt) {
  Watchdog *watchdog = &edit_realm_state(rt)->watchdog;
  clear_root(L, rt, ROOT_TERMINATION);
  forget_raised_error(L, rt);
  shared_exchange(watchdog->request, false);
  watchdog->checks_passed = watchdog->put_off = 0;
}

void watchdog_raise_if_terminated(lua_State *L, Runtime *rt) {
  if (!watchdog_is_terminating(rt)) return;
  reserve_stack(L, 0);
  watchdog_push_termination(L, rt);
  lua_error(L);
}

/* The hook can say which line was running, so it gets the first chance. */
void watchdog_check_between_jobs(lua_State *L, Runtime *rt) {
  if (!watchdog_is_terminating(rt)) return;
  push_root(L, rt, ROOT_TERMINATION);
  bool is_unwinding = lua_toboolean(L, -1);
  lua_pop(L, 1);
  if (is_unwinding || ++edit_realm_state(rt)->watchdog.checks_passed > 4 * INSTRUCTIONS_PER_CHECK) {
    watchdog_raise_if_terminated(L, rt);
  }
}
