/*
 * The actions of signals. libuv replaces a signal's action for its first listener in any state, and
 * leaves the default one when its last goes. So the users of each signal are counted here, and the
 * action from before the first is put back after the last.
 */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>

#include "posix.h"

static pthread_mutex_t signals_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
  int users;
  struct sigaction earlier;
} taken_signals[NSIG];
static bool survives_broken_pipes;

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
static void catch_broken_pipes(void) {
  replace_default_action(SIGPIPE,
                         &(struct sigaction){.sa_handler = on_broken_pipe, .sa_flags = SA_RESTART});
}

static int posix_survive_broken_pipes(lua_State *L) {
  (void)L;
  pthread_mutex_lock(&signals_lock);
  survives_broken_pipes = true;
  catch_broken_pipes();
  pthread_mutex_unlock(&signals_lock);
  return 0;
}

static int check_signal(lua_State *L) {
  int number = check_int(L, 1);
  luaL_argcheck(L, number > 0 && number < NSIG, 1, "no signal has this number");
  return number;
}

/* Gives whether this is the first user. */
static bool add_user(int number) {
  pthread_mutex_lock(&signals_lock);
  bool is_first = taken_signals[number].users++ == 0;
  if (is_first) sigaction(number, NULL, &taken_signals[number].earlier);
  pthread_mutex_unlock(&signals_lock);
  return is_first;
}

static void remove_user(int number) {
  pthread_mutex_lock(&signals_lock);
  if (--taken_signals[number].users == 0) {
    replace_default_action(number, &taken_signals[number].earlier);
    if (survives_broken_pipes) catch_broken_pipes();
  }
  pthread_mutex_unlock(&signals_lock);
}

/*
 * If libuv has changed nothing, it had the signal already, for a program that uses luv itself. Put
 * back with no listener left, that action would swallow the signal.
 */
static void forget_action_of_libuv(int number) {
  struct sigaction *earlier = &taken_signals[number].earlier;
  struct sigaction current;
  pthread_mutex_lock(&signals_lock);
  sigaction(number, NULL, &current);
  if (current.sa_handler == earlier->sa_handler)
    *earlier = (struct sigaction){.sa_handler = SIG_DFL};
  pthread_mutex_unlock(&signals_lock);
}

static int posix_take_signal(lua_State *L) {
  int number = check_signal(L);
  luaL_checktype(L, 2, LUA_TFUNCTION);
  bool is_first = add_user(number);
  int status = lua_pcall(L, lua_gettop(L) - 2, 2, 0);
  if (status != LUA_OK || lua_isnil(L, -2))
    remove_user(number);
  else if (is_first)
    forget_action_of_libuv(number);
  return status == LUA_OK ? 2 : lua_error(L);
}

static int posix_give_back_signal(lua_State *L) {
  remove_user(check_signal(L));
  return 0;
}

/* Another thread's call may have changed the action just now, so only the first one notes it. */
static int posix_call_keeping_pipe_action(lua_State *L) {
  static struct sigaction kept_action;
  static int call_count;
  posix_survive_broken_pipes(L);
  pthread_mutex_lock(&signals_lock);
  if (call_count++ == 0) sigaction(SIGPIPE, NULL, &kept_action);
  pthread_mutex_unlock(&signals_lock);
  int status = lua_pcall(L, lua_gettop(L) - 1, 1, 0);
  pthread_mutex_lock(&signals_lock);
  call_count--;
  sigaction(SIGPIPE, &kept_action, NULL);
  pthread_mutex_unlock(&signals_lock);
  return status == LUA_OK ? 1 : lua_error(L);
}

void define_signals(lua_State *L) {
  static const luaL_Reg functions[] = {{"surviveBrokenPipes", posix_survive_broken_pipes},
                                       {"takeSignal", posix_take_signal},
                                       {"giveBackSignal", posix_give_back_signal},
                                       {"callKeepingPipeAction", posix_call_keeping_pipe_action},
                                       {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
}
