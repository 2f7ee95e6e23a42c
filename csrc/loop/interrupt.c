#include "interrupt.h"

#include "../async/call.h"
#include "../failure/source.h"
#include "../realm/watchdog.h"
#include "mailbox.h"

/* Code that runs this many instructions after Ctrl-C, and never lets the loop look, is spinning. */
#define SPIN_INSTRUCTIONS 1000000

/* A signal belongs to the whole process, so this cannot live in a state. */
static Runtime *volatile listening_runtime;

/* [-0, +(0|1), e] Pushes what the listener returns. */
static bool tell_interrupt_listener(lua_State *L, Runtime *rt) {
  if (!shared_exchange(&rt->loop->is_interrupted, false)) return false;
  loop_push_value(L, rt, LOOP_INTERRUPT_LISTENER);
  lua_call(L, 0, 1);
  return true;
}

static void stop_spinning(lua_State *L, lua_Debug *frame) {
  Runtime *rt = runtime_find(L);
  lua_getinfo(L, "f", frame);
  bool is_in_library = is_own_function(L, rt, lua_gettop(L));
  lua_sethook(L, is_in_library ? stop_spinning : NULL, LUA_MASKCOUNT, 1);
  if (!is_in_library && tell_interrupt_listener(L, rt)) lua_error(L);
}

/* `lua_sethook` is the one call that Lua allows in a signal handler. */
static void note_interrupt(int signal) {
  (void)signal;
  const Runtime *rt = listening_runtime;
  if (rt == NULL) return;
  shared_exchange(&rt->loop->is_interrupted, true);
  wakeup_send(&rt->loop->mailbox->wakeup);
  lua_State *running = rt->active != NULL ? rt->active->thread : rt->main_thread;
  lua_sethook(running, stop_spinning, LUA_MASKCOUNT, SPIN_INSTRUCTIONS);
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

static int do_nothing(lua_State *L) {
  (void)L;
  return 0;
}

void interrupt_check(lua_State *L, Runtime *rt) {
  if (rt->loop->mailbox != NULL) {
    watchdog_check_between_jobs(L, rt);
    if (tell_interrupt_listener(L, rt)) lua_pop(L, 1);
  }
  /* Ctrl-C in plain `lua` sets a hook that raises, and any call runs it. */
  if (!(lua_gethookmask(L) & LUA_MASKCALL)) return;
  lua_pushcfunction(L, do_nothing);
  lua_call(L, 0, 0);
}
