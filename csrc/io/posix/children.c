/*
 * The children of every state. A state ends and reaps its own. Those that it leaves behind, as it
 * closes or as the process exits, are ended here in the same way: SIGTERM, and SIGKILL once their
 * time is up. libuv reaps only the children whose handles are open, so they are reaped here too.
 *
 * A child's record follows two things apart. Its own process is running, and then reaped; once its
 * group has no member left either, it is gone. And a state either points to it, or has abandoned
 * it, after which this file sees to the rest.
 */
#include <linux/close_range.h>
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "posix.h"

#define CHILD_TYPE "microtask.io.Child"
#define LOOK_EVERY_MS 5

/* A child that is given longer than this is left to end by itself after the exit. */
#define LONGEST_EXIT_WAIT_MS 750
#define LONGEST_LOCK_WAIT_MS 20

typedef struct Child Child;
struct Child {
  Child *next;
  pid_t pid; /* 0 until it has been started */
  bool leads_group;
  double kill_after_ms;
  double kill_time;  /* 0 until it has had SIGTERM */
  bool is_reaped;    /* then its number may be another process's */
  bool is_gone;      /* and so is its group, or that has had SIGKILL */
  bool is_abandoned; /* no state points to it */
};

static pthread_mutex_t children_lock = PTHREAD_MUTEX_INITIALIZER;
static Child *children;
static bool has_reaper, is_exiting;

static double read_clock(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* Gives whether any process was there. */
static bool signal_child(const Child *child, int number) {
  if (child->leads_group) return kill(-child->pid, number) == 0;
  return !child->is_reaped && kill(child->pid, number) == 0;
}

static void begin_ending(Child *child) {
  if (child->pid == 0 || child->is_gone || child->kill_time != 0) return;
  child->kill_time = read_clock() + child->kill_after_ms;
  signal_child(child, SIGTERM);
}

static void go_on_ending(Child *child) {
  bool is_late = read_clock() >= child->kill_time;
  child->is_reaped = child->is_reaped || waitpid(child->pid, NULL, WNOHANG) != 0;
  bool has_members = signal_child(child, is_late ? SIGKILL : 0);
  child->is_gone = child->is_reaped && (is_late || !has_members);
}

/* The lock must be held. Gives whether any child is left that is due to be killed by that time. */
static bool look_at_children(double time) {
  bool is_any_left = false;
  for (Child **link = &children; *link != NULL;) {
    Child *child = *link;
    if ((child->is_abandoned || is_exiting) && child->kill_time != 0 && !child->is_gone) {
      go_on_ending(child);
      is_any_left |= !child->is_gone && child->kill_time <= time;
    }
    if (child->is_gone && child->is_abandoned) {
      *link = child->next;
      free(child);
    } else {
      link = &child->next;
    }
  }
  return is_any_left;
}

/* The lock must be held, and is let go of between looks. */
static void wait_for_children(double ms) {
  double end = read_clock() + ms;
  while (look_at_children(end) && read_clock() < end) {
    pthread_mutex_unlock(&children_lock);
    poll(NULL, 0, LOOK_EVERY_MS);
    pthread_mutex_lock(&children_lock);
  }
}

static void *run_reaper(void *unused) {
  pthread_mutex_lock(&children_lock);
  wait_for_children(HUGE_VAL);
  has_reaper = false;
  pthread_mutex_unlock(&children_lock);
  return unused;
}

static pid_t parent_process;

/* A copy of the process that a host has forked has no children, and may find the lock held. */
static void end_all_children(void) {
  if (getpid() != parent_process) return;
  pthread_mutex_lock(&children_lock);
  is_exiting = true;
  for (Child *child = children; child != NULL; child = child->next) begin_ending(child);
  wait_for_children(LONGEST_EXIT_WAIT_MS);
  pthread_mutex_unlock(&children_lock);
}

/*
 * This may run in a signal's handler, as when a second Ctrl-C ends the command. So it cannot wait
 * for the children, nor for long for a lock that the interrupted thread may be holding.
 */
static void warn_all_children(void) {
  if (getpid() != parent_process) return;
  for (int ms = 0; pthread_mutex_trylock(&children_lock) != 0; ms++) {
    if (ms == LONGEST_LOCK_WAIT_MS) return;
    poll(NULL, 0, 1);
  }
  for (Child *child = children; child != NULL; child = child->next) begin_ending(child);
}

/* The lock must be held. */
static void watch_exits(void) {
  if (parent_process != 0 || atexit(end_all_children) != 0) return;
  (void)at_quick_exit(warn_all_children);
  parent_process = getpid();
}

/* It is made before the child is started, so that a lack of memory cannot lose a child. */
static int posix_new_child(lua_State *L) {
  Child made = {.leads_group = lua_toboolean(L, 1), .kill_after_ms = luaL_checknumber(L, 2)};
  Child **holder = lua_newuserdatauv(L, sizeof(Child *), 0);
  *holder = malloc(sizeof made);
  if (*holder == NULL) return raise_no_memory(L);
  pthread_mutex_lock(&children_lock);
  watch_exits();
  made.next = children;
  **holder = made;
  children = *holder;
  pthread_mutex_unlock(&children_lock);
  luaL_setmetatable(L, CHILD_TYPE);
  return 1;
}

static int child_set_pid(lua_State *L) {
  Child *child = *(Child **)luaL_checkudata(L, 1, CHILD_TYPE);
  pid_t pid = check_int(L, 2);
  pthread_mutex_lock(&children_lock);
  if (child != NULL) child->pid = pid;
  pthread_mutex_unlock(&children_lock);
  return 0;
}

static int act_on_child(lua_State *L, void (*act)(Child *child)) {
  Child *child = *(Child **)luaL_checkudata(L, 1, CHILD_TYPE);
  pthread_mutex_lock(&children_lock);
  if (child != NULL) act(child);
  pthread_mutex_unlock(&children_lock);
  return 0;
}

static void note_reaped(Child *child) {
  child->is_reaped = true;
}

static int child_note_reaped(lua_State *L) {
  return act_on_child(L, note_reaped);
}

static int child_terminate(lua_State *L) {
  return act_on_child(L, begin_ending);
}

static int let_go_of_child(lua_State *L, bool has_ended) {
  Child **holder = luaL_checkudata(L, 1, CHILD_TYPE);
  Child *child = *holder;
  if (child == NULL) return 0;
  *holder = NULL;
  pthread_mutex_lock(&children_lock);
  child->is_abandoned = true;
  child->is_gone |= has_ended || child->pid == 0;
  begin_ending(child);
  if (look_at_children(HUGE_VAL) && !has_reaper) {
    has_reaper = start_background_thread(run_reaper, NULL) == 0;
    if (!has_reaper) wait_for_children(LONGEST_EXIT_WAIT_MS);
  }
  pthread_mutex_unlock(&children_lock);
  return 0;
}

static int child_forget(lua_State *L) {
  return let_go_of_child(L, true);
}

static int child_abandon(lua_State *L) {
  return let_go_of_child(L, false);
}

static _Thread_local bool is_spawning;

/* They are marked and not closed, since libuv has yet to use some. Linux 5.11 added the flag. */
static void hide_descriptors_in_child(void) {
  if (is_spawning) syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);
}

static void register_fork_handler(void) {
  pthread_atfork(NULL, NULL, hide_descriptors_in_child);
}

/*
 * libuv lets a child inherit each descriptor that is not close-on-exec, such as those of libcurl's
 * look-ups, which any thread may open at any time. Only the child can mark them without a race.
 */
static int posix_call_hiding_descriptors(lua_State *L) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, register_fork_handler);
  is_spawning = true;
  int status = lua_pcall(L, lua_gettop(L) - 1, 2, 0);
  is_spawning = false;
  return status == LUA_OK ? 2 : lua_error(L);
}

void define_children(lua_State *L) {
  static const luaL_Reg functions[] = {{"newChild", posix_new_child},
                                       {"callHidingDescriptors", posix_call_hiding_descriptors},
                                       {NULL, NULL}};
  static const luaL_Reg methods[] = {{"setPid", child_set_pid},
                                     {"noteReaped", child_note_reaped},
                                     {"terminate", child_terminate},
                                     {"forget", child_forget},
                                     {"abandon", child_abandon},

                                     {NULL, NULL}};
  define_type(L, CHILD_TYPE, methods, child_abandon);
  luaL_setfuncs(L, functions, 0);
}
