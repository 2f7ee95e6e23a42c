/* The actions of signals, which belong to the whole process. This module is never unloaded. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "posix.h"

static bool has_lost_its_reader(FILE *stream) {
  struct pollfd watched = {.fd = fileno(stream)};
  return ferror(stream) && poll(&watched, 1, 0) > 0;
}

/* A peer that has left must not end the process, but printing on into a closed pipe still does. */
static void on_broken_pipe(int number) {
  int saved = errno;
  if (has_lost_its_reader(stdout) || has_lost_its_reader(stderr)) {
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    (void)raise(number);
  }
  errno = saved;
}

/* Whoever has chosen an action for the signal keeps it. */
static void replace_default_action(int number, const struct sigaction *action) {
  struct sigaction current;
  if (sigaction(number, NULL, &current) == 0 && current.sa_handler == SIG_DFL)
    sigaction(number, action, NULL);
}

/* A handler, unlike ignoring the signal, is not passed on to child processes. */
static int posix_survive_broken_pipes(lua_State *L) {
  (void)L;
  replace_default_action(SIGPIPE,
                         &(struct sigaction){.sa_handler = on_broken_pipe, .sa_flags = SA_RESTART});
  return 0;
}

/* The upvalues are the signal and its action. */
static int restore_action(lua_State *L) {
  replace_default_action((int)lua_tointeger(L, lua_upvalueindex(1)),
                         lua_touserdata(L, lua_upvalueindex(2)));
  return 0;
}

static int posix_save_action(lua_State *L) {
  int number = check_int(L, 1);
  lua_settop(L, 1);
  struct sigaction *action = lua_newuserdatauv(L, sizeof *action, 0);
  sigaction(number, NULL, memset(action, 0, sizeof *action));
  lua_pushcclosure(L, restore_action, 2);
  return 1;
}

/* Another thread may be doing the same, so an action that ignores the signal is never put back. */
static int posix_call_keeping_pipe_action(lua_State *L) {
  struct sigaction action;
  posix_survive_broken_pipes(L);
  sigaction(SIGPIPE, NULL, &action);
  int status = lua_pcall(L, lua_gettop(L) - 1, 1, 0);
  if (action.sa_handler != SIG_IGN) sigaction(SIGPIPE, &action, NULL);
  return status == LUA_OK ? 1 : lua_error(L);
}

void define_signals(lua_State *L) {
  static const luaL_Reg functions[] = {{"surviveBrokenPipes", posix_survive_broken_pipes},
                                       {"saveAction", posix_save_action},
                                       {"callKeepingPipeAction", posix_call_keeping_pipe_action},
                                       {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
}
