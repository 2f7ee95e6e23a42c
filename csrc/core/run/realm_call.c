#include "realm_call.h"

#include "../async/activation.h"
#include "../failure/failure.h"
#include "../realm/memory_limit.h"
#include "../realm/watchdog.h"
#include "checkpoint.h"
#include "recovery.h"

/* [-(n+1), +(results|1), m] On error pushes a failure. */
static bool call_inside(lua_State *L, Runtime *rt, Index realm, int n) {
  Index function = lua_gettop(L) - n;
  context_push(L, rt);
  push_root(L, rt, ROOT_CATCHER);
  lua_pushcfunction(L, rt->realm_entry);
  lua_rotate(L, function, 3);
  lua_pushvalue(L, realm);
  context_change(L, rt, CONTEXT_REALM);

  edit_run_state(rt)->entered++;
  bool ok = call_below_top_level(L, rt, n + 1, LUA_MULTRET, function + 1, "a realm call") == LUA_OK;
  edit_run_state(rt)->entered--;

  lua_remove(L, function + 1);
  lua_rotate(L, function, -1);
  context_enter(L, rt);
  reserve_stack(L, 0);
  if (!ok) failure_from_error(L, rt);
  return ok;
}

/* The same. The realm may be further down the stack too, and that time keeps counting. */
static bool call_on_budget(lua_State *L, Runtime *rt, Index realm, int n) {
  Realm *state = lua_touserdata(L, realm);
  Index before = lua_gettop(L) - n - 1;
  double used_ms = state->used_ms;
  uint64_t period = state->period;
  state->used_ms = 0;
  bool ok = call_inside(L, rt, realm, n);
  if (realm_state(rt)->watchdog.overrun == state && !realm_state(rt)->watchdog.is_unwinding) {
    lua_settop(L, before);
    recovery_take_overrun(L, rt);
    ok = false;
  }
  state->used_ms = used_ms;
  state->period = period;
  return ok;
}

/*
 * [-0, +0, m] Whether a call has ended with its realm, or a maker of that, past its memory limit.
 * If that condemns the caller too, the stop goes on through the caller's code instead.
 */
static bool has_overrun_memory(lua_State *L, Runtime *rt, Index realm) {
  const Watchdog *watchdog = &realm_state(rt)->watchdog;
  if (watchdog->is_unwinding) return false;
  memory_examine(L, rt);
  const Realm *condemned = memory_find_condemned(lua_touserdata(L, realm));
  if (condemned == NULL || condemned == memory_find_condemned(current_context(rt)->realm))
    return false;
  if (watchdog->overrun != NULL && watchdog->overrun != condemned) return false;
  lua_pushvalue(L, realm);
  while (lua_touserdata(L, -1) != condemned) replace_with_user_value(L, REALM_MAKER);
  watchdog_begin_memory_overrun(L, rt);
  return true;
}

bool realm_take_stop(lua_State *L, Runtime *rt, Index realm) {
  const Realm *state = lua_touserdata(L, realm);
  const Watchdog *watchdog = &realm_state(rt)->watchdog;
  bool may_be_full = state->memory != NULL && !state->is_closed && memory_needs_attention(rt);
  bool has_overrun = watchdog->overrun == state && !watchdog->is_unwinding;
  if (!has_overrun && !(may_be_full && has_overrun_memory(L, rt, realm))) return false;
  recovery_take_overrun(L, rt);
  return true;
}

/* [-0, +0, e] What other realms' memory calls for can wait, and is not this caller's to hear. */
static void conclude_earlier_stop(lua_State *L, Runtime *rt) {
  if (realm_state(rt)->watchdog.overrun != NULL)
    recovery_conclude(L, rt, true);
  else
    watchdog_check_between_jobs(L, rt);
}

int realm_call(lua_State *L, Runtime *rt, Index realm, int n) {
  Realm *state = lua_touserdata(L, realm);
  Index before = lua_gettop(L) - n - 1;
  bool is_outermost = at_top_level(L, rt);
  reserve_stack(L, 0);
  if (is_outermost && (rt->features & FEATURE_STOPPING)) conclude_earlier_stop(L, rt);
  bool has_own_budget = state->limit_ms > 0 && state != current_context(rt)->realm;
  bool ok = has_own_budget ? call_on_budget(L, rt, realm, n) : call_inside(L, rt, realm, n);
  if (state->memory != NULL && memory_needs_attention(rt) && has_overrun_memory(L, rt, realm)) {
    lua_settop(L, before);
    recovery_take_overrun(L, rt);
    ok = false;
  }
  if (rt->features & FEATURE_STOPPING) watchdog_raise_if_terminated(L, rt);
  if (is_outermost && state->queue->policy == POLICY_AUTO) {
    checkpoint_by_hand(L, rt, push_user_value(L, realm, REALM_QUEUE));
    lua_pop(L, 1);
  }
  if (!ok) raise_failure(L, rt, before + 1);
  return lua_gettop(L) - before;
}
