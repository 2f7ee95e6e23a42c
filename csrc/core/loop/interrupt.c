#include "interrupt.h"

#include "../async/resumption.h"
#include "../base/debug_hook.h"
#include "../base/library_code.h"
#include "../realm/watchdog.h"
#include "mailbox.h"

/* Code that runs this long after a signal, and never lets the loop look, is spinning. */
#define SPIN_MS 20
#define INSTRUCTIONS_BETWEEN_LOOKS 100

/*
 * `timeout` and a closing terminal each send their signal twice, which is no sign of impatience.
 * For Ctrl-C the time is shorter than anyone takes to press it again.
 */
#define ECHO_MS 100
#define INTERRUPT_ECHO_MS 20

/*
 * The hook cannot reach into Lua's own `resume` or a long C call, and a `pcall` can swallow its
 * error. So a script that is told to end, and does not let the loop look within this time, is ended
 * without clean-up. So is one that goes on printing into a closed output for this long, and this
 * often.
 */
#define GRACE_SECONDS 2
#define GRACE_WRITES 64

/*
 * Once the script has heard, its clean-up may take longer between looks. But that can block for
 * good too, and so can the exit, as when nothing reads the output that it flushes.
 */
#define REPRIEVE_SECONDS 30

/* A signal belongs to the whole process, so these cannot live in a state. */
static Runtime *volatile listening_runtime;
static const lua_State *volatile hooked_thread;
static volatile double signal_time; /* of the oldest signal that the listener has not heard of */
static volatile double stop_time;   /* of the first request for a stop, or 0 */
static volatile double closed_time; /* of the first write to a closed output */
static volatile int closed_writes;

/* [-0, +1, e] Pushes the last result of the listener that is not nil, or else nil. */
static void tell_of_signals(lua_State *L, Runtime *rt) {
  static const char *const NAMES[SIGNAL_COUNT] = {"SIGINT", "SIGTERM", "SIGHUP", "SIGPIPE",
                                                  "SIGQUIT"};
  edit_loop_state(rt)->interrupt_put_off = 0;
  hook_withdraw(L, rt, HOOK_INTERRUPT);
  shared_exchange(&edit_loop_state(rt)->has_signal, false);
  lua_pushnil(L);
  for (int signal = 0; signal < SIGNAL_COUNT; signal++) {
    if (!shared_exchange(&edit_loop_state(rt)->pending_signals[signal], false)) continue;
    /* A socket whose peer has left causes the same signal as a closed standard output. */
    if (signal == SIGNAL_BROKEN_PIPE && !system_output_is_closed()) continue;
    loop_push_value(L, rt, LOOP_INTERRUPT_LISTENER);
    lua_pushstring(L, NAMES[signal]);
    lua_call(L, 1, 1);
    lua_remove(L, lua_isnil(L, -1) ? -1 : -2);
  }
}

/* [-0, +0, e] Tells the listener, and raises what it gives. */
static void raise_stop(lua_State *L, Runtime *rt) {
  tell_of_signals(L, rt);
  if (!lua_isnil(L, -1)) lua_error(L);
  lua_pop(L, 1);
}

static void stop_spinning(lua_State *L, lua_Debug *frame);

static void look_after(lua_State *thread, Runtime *rt, int instructions, int events) {
  HookRequest request = {
      .callback = stop_spinning, .mask = LUA_MASKCOUNT | events, .count = instructions};
  hook_request(thread, rt, HOOK_INTERRUPT, request);
}

/*
 * Only the first look after a signal can be at a return. If that is of a call such as `io.read`,
 * which the signal has cut short, the script must not go on as if its input had ended.
 */
static void stop_spinning(lua_State *L, lua_Debug *frame) {
  Runtime *rt = runtime_find(L);
  bool was_blocked = frame->event == LUA_HOOKRET && system_stdio_was_interrupted();
  bool is_spinning = frame->event != LUA_HOOKRET && system_clock() - signal_time >= SPIN_MS;
  if (loop_state(rt)->is_polling || !(was_blocked || is_spinning)) {
    look_after(L, rt, INSTRUCTIONS_BETWEEN_LOOKS, 0);
  } else if (!was_blocked &&
             library_puts_off_stop(L, rt, frame, &edit_loop_state(rt)->interrupt_put_off)) {
    look_after(L, rt, 1, 0);
  } else {
    raise_stop(L, rt);
  }
}

static void count_broken_pipe(void) {
  if (!system_output_is_closed()) return;
  if (closed_writes == 0) closed_time = system_clock();
  if (closed_writes < GRACE_WRITES)
    closed_writes++;
  else if (system_clock() - closed_time > GRACE_SECONDS * 1e3)
    system_end_by(SIGNAL_BROKEN_PIPE);
}

/* Says whether the signal is news. Whoever presses Ctrl-C can press it again, so that has no limit.
 */
static bool count_stop(Signal signal) {
  if (stop_time == 0) {
    stop_time = system_clock();
    if (signal != SIGNAL_INTERRUPT) system_end_later(signal, GRACE_SECONDS);
    return true;
  }
  double echo_ms = signal == SIGNAL_INTERRUPT ? INTERRUPT_ECHO_MS : ECHO_MS;
  if (system_clock() - stop_time >= echo_ms) system_end_by(signal);
  return false;
}

/*
 * Setting a hook is the one thing that Lua allows in a signal handler. It is not set twice on one
 * thread, since a loop that prints into a closed pipe would keep starting its count anew.
 */
static void ask_for_attention(Runtime *rt) {
  lua_State *running = running_thread(rt);
  bool is_first = !shared_exchange(&edit_loop_state(rt)->has_signal, true);
  if (is_first) signal_time = system_clock();
  if (!is_first && running == hooked_thread) return;
  hooked_thread = running;
  wakeup_send(&loop_state(rt)->mailbox->wakeup);
  look_after(running, rt, 1, LUA_MASKRET);
}

static void note_signal(Signal signal) {
  Runtime *rt = listening_runtime;
  if (rt == NULL) return;
  if (signal == SIGNAL_BROKEN_PIPE)
    count_broken_pipe();
  else if (signal != SIGNAL_QUIT && !count_stop(signal))
    return;
  shared_exchange(&edit_loop_state(rt)->pending_signals[signal], true);
  ask_for_attention(rt);
}

void interrupt_note_stop(void) {
  if (stop_time == 0) stop_time = system_clock();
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

void interrupt_forget(const Runtime *rt) {
  if (listening_runtime != rt) return;
  system_release_signals();
  listening_runtime = NULL;
}

void interrupt_raise(lua_State *L, Runtime *rt) {
  if (!loop_state(rt)->is_polling && shared_load(&loop_state(rt)->has_signal)) raise_stop(L, rt);
}

void interrupt_check(lua_State *L, Runtime *rt) {
  if (loop_state(rt)->mailbox != NULL) {
    watchdog_check_between_jobs(L, rt);
    if (shared_load(&edit_loop_state(rt)->has_signal)) {
      tell_of_signals(L, rt);
      lua_pop(L, 1);
    }
    if (listening_runtime == rt && !shared_load(&edit_loop_state(rt)->has_signal))
      system_reprieve(REPRIEVE_SECONDS);
  }
  hook_attend(L, rt);
}
