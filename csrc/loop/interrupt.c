#include "interrupt.h"

#include "../async/activation.h"
#include "../base/debug_hook.h"
#include "../base/library_code.h"
#include "../realm/watchdog.h"
#include "mailbox.h"

/* Code that runs this many instructions after Ctrl-C, and never lets the loop look, is spinning. */
#define SPIN_INSTRUCTIONS 1000000

/* A signal belongs to the whole process, so this cannot live in a state. */
static Runtime *volatile listening_runtime;

/* [-0, +(0|1), e] Pushes what the listener returns. */
static bool tell_interrupt_listener(lua_State *L, Runtime *rt) {
  if (!shared_exchange(&rt->loop->is_interrupted, false)) return false;
  rt->loop->interrupt_put_off = 0;
  hook_withdraw(L, rt, HOOK_INTERRUPT);
  loop_push_value(L, rt, LOOP_INTERRUPT_LISTENER);
  lua_call(L, 0, 1);
  return true;
}

static void stop_spinning(lua_State *L, lua_Debug *frame);

static void stop_after(lua_State *thread, Runtime *rt, int instructions) {
  HookRequest request = {.callback = stop_spinning, .mask = LUA_MASKCOUNT, .count = instructions};
  hook_request(thread, rt, HOOK_INTERRUPT, request);
}

static void stop_spinning(lua_State *L, lua_Debug *frame) {
  Runtime *rt = runtime_find(L);
  if (library_puts_off_stop(L, rt, frame, &rt->loop->interrupt_put_off))
    stop_after(L, rt, 1);
  else if (tell_interrupt_listener(L, rt))
    lua_error(L);
}

/* Setting a hook is the one thing that Lua allows in a signal handler. */
static void note_interrupt(int signal) {
  (void)signal;
  Runtime *rt = listening_runtime;
  if (rt == NULL) return;
  shared_exchange(&rt->loop->is_interrupted, true);
  wakeup_send(&rt->loop->mailbox->wakeup);
  lua_State *running = rt->active != NULL ? rt->active->thread : rt->main_thread;
  stop_after(running, rt, SPIN_INSTRUCTIONS);
}

void interrupt_listen(lua_State *L, Runtime *rt) {
  mailbox_open(L, rt);
  loop_set_value(L, rt, LOOP_INTERRUPT_LISTENER);
  listening_runtime = rt;
  system_catch_interrupt(note_interrupt);
}

/* The library is unloaded with the state, so its handler must go first. */
void interrupt_forget(const Runtime *rt) {
  if (listening_runtime != rt) return;
  system_catch_interrupt(NULL);
  listening_runtime = NULL;
}

void interrupt_check(lua_State *L, Runtime *rt) {
  if (rt->loop->mailbox != NULL) {
    watchdog_check_between_jobs(L, rt);
    if (tell_interrupt_listener(L, rt)) lua_pop(L, 1);
  }
  hook_attend(L, rt);
}
