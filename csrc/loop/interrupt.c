#include "interrupt.h"

#include "../async/activation.h"
#include "../base/debug_hook.h"
#include "../base/library_code.h"
#include "../realm/watchdog.h"
#include "mailbox.h"

/* Code that runs this long after a signal, and never lets the loop look, is spinning. */
#define SPIN_MS 20
#define INSTRUCTIONS_BETWEEN_LOOKS 100

/* `timeout` and a closing terminal each send their signal twice, which is no sign of impatience. */
#define ECHO_MS 100

/* A signal belongs to the whole process, so these cannot live in a state. */
static Runtime *volatile listening_runtime;
static volatile double signal_time; /* of the oldest signal that the listener has not heard of */
static volatile double stop_time;   /* of the first signal that asked for a stop, or 0 */

/* [-0, +1, e] Pushes the last result of the listener that is not nil, or else nil. */
static void tell_of_signals(lua_State *L, Runtime *rt) {
  static const char *const NAMES[SIGNAL_COUNT] = {"SIGINT", "SIGTERM", "SIGHUP", "SIGPIPE",
                                                  "SIGQUIT"};
  rt->loop->interrupt_put_off = 0;
  hook_withdraw(L, rt, HOOK_INTERRUPT);
  shared_exchange(&rt->loop->has_signal, false);
  lua_pushnil(L);
  for (int signal = 0; signal < SIGNAL_COUNT; signal++) {
    if (!shared_exchange(&rt->loop->pending_signals[signal], false)) continue;
    /* A socket whose peer has left causes the same signal as a closed standard output. */
    if (signal == SIGNAL_BROKEN_PIPE && !system_output_is_closed()) continue;
    loop_push_value(L, rt, LOOP_INTERRUPT_LISTENER);
    lua_pushstring(L, NAMES[signal]);
    lua_call(L, 1, 1);
    lua_remove(L, lua_isnil(L, -1) ? -1 : -2);
  }
}

static void stop_spinning(lua_State *L, lua_Debug *frame);

static void look_after(lua_State *thread, Runtime *rt, int instructions) {
  HookRequest request = {.callback = stop_spinning, .mask = LUA_MASKCOUNT, .count = instructions};
  hook_request(thread, rt, HOOK_INTERRUPT, request);
}

static void stop_spinning(lua_State *L, lua_Debug *frame) {
  Runtime *rt = runtime_find(L);
  if (rt->loop->is_polling || system_clock() - signal_time < SPIN_MS) return;
  if (library_puts_off_stop(L, rt, frame, &rt->loop->interrupt_put_off)) {
    look_after(L, rt, 1);
    return;
  }
  tell_of_signals(L, rt);
  if (!lua_isnil(L, -1)) lua_error(L);
  lua_pop(L, 1);
}

/* Says whether the signal is news. */
static bool count_stop(Signal signal) {
  if (signal == SIGNAL_BROKEN_PIPE || signal == SIGNAL_QUIT) return true;
  if (stop_time == 0) {
    stop_time = system_clock();
    return true;
  }
  if (signal == SIGNAL_INTERRUPT || system_clock() - stop_time > ECHO_MS) system_end_by(signal);
  return false;
}

/*
 * Setting a hook is the one thing that Lua allows in a signal handler. Setting it again would start
 * its count anew, and a loop that prints into a closed pipe would then never be looked at.
 */
static void note_signal(Signal signal) {
  Runtime *rt = listening_runtime;
  if (rt == NULL || !count_stop(signal)) return;
  shared_exchange(&rt->loop->pending_signals[signal], true);
  if (!shared_exchange(&rt->loop->has_signal, true))
    signal_time = system_clock();
  else if (signal == SIGNAL_BROKEN_PIPE)
    return;
  wakeup_send(&rt->loop->mailbox->wakeup);
  lua_State *running = rt->active != NULL ? rt->active->thread : rt->main_thread;
  look_after(running, rt, INSTRUCTIONS_BETWEEN_LOOKS);
}

void interrupt_listen(lua_State *L, Runtime *rt) {
  mailbox_open(L, rt);
  loop_set_value(L, rt, LOOP_INTERRUPT_LISTENER);
  stop_time = 0;
  if (listening_runtime == NULL) system_catch_signals(note_signal);
  listening_runtime = rt;
}

bool interrupt_is_listening(const Runtime *rt) {
  return listening_runtime == rt;
}

/* The library is unloaded with the state, so its handler must go first. */
void interrupt_forget(const Runtime *rt) {
  if (listening_runtime != rt) return;
  system_release_signals();
  listening_runtime = NULL;
}

void interrupt_check(lua_State *L, Runtime *rt) {
  if (rt->loop->mailbox != NULL) {
    watchdog_check_between_jobs(L, rt);
    if (shared_load(&rt->loop->has_signal)) {
      tell_of_signals(L, rt);
      lua_pop(L, 1);
    }
  }
  hook_attend(L, rt);
}
