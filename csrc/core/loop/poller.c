#include "poller.h"

#include <math.h>

#include "../context/context.h"
#include "../realm/usage.h"
#include "../timer/clock.h"
#include "interrupt.h"
#include "mailbox.h"

void poller_set(lua_State *L, Runtime *rt, int descriptor) {
  loop_set_value(L, rt, LOOP_POLLER);
  edit_loop_state(rt)->poller_descriptor = descriptor;
  edit_loop_state(rt)->has_poller = true;
}

bool poller_find(lua_State *L, Runtime *rt) {
  if (loop_state(rt)->has_poller) return true;
  Index top = lua_gettop(L);
  lua_getfield(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  /* This runs on every turn, so it avoids the loader's `__index`. */
  lua_pushliteral(L, "luv");
  if (lua_rawget(L, -2) == LUA_TTABLE &&
      loop_push_value(L, rt, LOOP_FIND_POLLER) == LUA_TFUNCTION) {
    lua_call(L, 0, 0);
  }
  lua_settop(L, top);
  return loop_state(rt)->has_poller;
}

/* [-0, +1, m] */
static void poller_push_function(lua_State *L, Runtime *rt, const char *name) {
  loop_push_value(L, rt, LOOP_POLLER);
  lua_getfield(L, -1, name);
  lua_remove(L, -2);
}

bool poller_is_alive(lua_State *L, Runtime *rt) {
  if (!poller_find(L, rt)) return false;
  if (sync_state(rt)->expecting_inboxes > 0) return true;
  poller_push_function(L, rt, "isAlive");
  lua_call(L, 0, 1);
  bool is_alive = lua_toboolean(L, -1);
  lua_pop(L, 1);
  return is_alive;
}

/*
 * [-0, +0, e] luv ends the process if a callback raises, so Ctrl-C must wait until they are done.
 * Our own handler knows that. That of `lua` does not, so there the signal is held back.
 */
static void run_callbacks(lua_State *L, Runtime *rt) {
  poller_push_function(L, rt, "poll");
  bool must_release = !interrupt_is_listening(rt) && !system_hold_interrupts(true);
  edit_loop_state(rt)->is_polling = true;
  set_in_library_callback(rt, true);
  int status = call_without_await(L, rt, 0, 0, 0, "a luv callback");
  set_in_library_callback(rt, false);
  edit_loop_state(rt)->is_polling = false;
  if (must_release) system_hold_interrupts(false);
  context_reset(L, rt);
  if (status != LUA_OK) lua_error(L);
}

/* [-0, +0, e] */
static double shorten(lua_State *L, Runtime *rt, double ms, bool will_poll) {
  if (ms > 0) ms = fmin(ms, clock_ms_until_due(&timer_state(rt)->real_clock));
  if (!poller_find(L, rt) || ms <= 0) return ms;
  poller_push_function(L, rt, "msUntilDue");
  lua_pushboolean(L, will_poll);
  lua_call(L, 1, 1);
  ms = fmin(ms, lua_tonumber(L, -1));
  lua_pop(L, 1);
  return ms;
}

double poller_shorten(lua_State *L, Runtime *rt, double ms) {
  return shorten(L, rt, ms, false);
}

/* The wait is ours and not libuv's, which would sleep on through Ctrl-C. */
bool poller_sleep(lua_State *L, Runtime *rt, double ms, int descriptor) {
  ms = shorten(L, rt, ms, descriptor < 0);
  const Loop *loop = loop_state(rt);
  int wakeup = loop->mailbox != NULL ? loop->mailbox->wakeup.descriptor : -1;
  int descriptors[WAIT_DESCRIPTORS] = {descriptor, loop->poller_descriptor, wakeup};
  if (ms <= 0 && descriptor < 0) return false;
  double start = system_clock();
  bool is_ready = system_wait(ms, descriptors);
  usage_note_sleep(rt, system_clock() - start);
  return is_ready;
}

void poller_wait(lua_State *L, Runtime *rt, double ms) {
  const Clock *real_clock = &timer_state(rt)->real_clock;
  poller_sleep(L, rt, ms, -1);
  if (clock_has_timers(real_clock)) edit_loop_state(rt)->polled_at = clock_now(real_clock);
  if (loop_state(rt)->mailbox != NULL) mailbox_collect(L, rt);
  if (loop_state(rt)->has_poller) run_callbacks(L, rt);
}
