/* `os.h` on POSIX threads. A thread is interrupted by a signal. */
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "os.h"

/* It is ignored by default, and hardly any program has a use for it. */
#define INTERRUPT_SIGNAL SIGURG

#define EXIT_DEADLINE_MS 1000
#define FLUSH_DEADLINE_MS 1000
#define HURRY_EVERY_MS 50
#define LOCK_ATTEMPTS 100

static pthread_once_t has_key = PTHREAD_ONCE_INIT;
static pthread_key_t own_work; /* NULL on a thread that is not ours, or must never freeze */

static bool ignore_interrupt(OsWork *work) {
  (void)work;
  return true;
}

static OsWork uninterruptible_work = {.on_interrupt = ignore_interrupt};

static void make_key(void) {
  pthread_key_create(&own_work, NULL);
}

static void *run_work(void *work) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, INTERRUPT_SIGNAL);
  os_allow_interrupts(work, false);
  pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
  ((OsWork *)work)->run(work);
  return NULL;
}

int os_start_thread(OsThread *thread, OsWork *work) {
  pthread_once(&has_key, make_key);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, OS_STACK_SIZE);
  int failure = pthread_create(thread, &attributes, run_work, work);
  pthread_attr_destroy(&attributes);
  return failure;
}

void os_join_thread(OsThread thread) {
  pthread_join(thread, NULL);
}

void os_detach_thread(OsThread thread) {
  pthread_detach(thread);
}

bool os_is_other_thread(OsThread thread) {
  return !pthread_equal(thread, pthread_self());
}

static struct sigaction host_action;
static _Atomic bool is_freezing;

static void take_signal(int number, siginfo_t *info, void *context) {
  int saved = errno;
  OsWork *work = pthread_getspecific(own_work);
  while (work != NULL && is_freezing) pause();
  if (work == NULL || !work->on_interrupt(work)) {
    if ((host_action.sa_flags & SA_SIGINFO) != 0)
      host_action.sa_sigaction(number, info, context);
    else if (host_action.sa_handler != SIG_DFL && host_action.sa_handler != SIG_IGN)
      host_action.sa_handler(number);
  }
  errno = saved;
}

/*
 * A listener for the signal may have replaced the action since the last time. With no SA_RESTART,
 * the signal also ends a blocking call.
 */
static void send_signal(pthread_t thread) {
  struct sigaction action = {.sa_sigaction = take_signal, .sa_flags = SA_SIGINFO};
  struct sigaction current;
  sigaction(INTERRUPT_SIGNAL, NULL, &current);
  if (current.sa_sigaction != take_signal) {
    host_action = current;
    sigaction(INTERRUPT_SIGNAL, &action, NULL);
  }
  pthread_kill(thread, INTERRUPT_SIGNAL);
}

void os_allow_interrupts(OsWork *work, bool is_allowed) {
  pthread_setspecific(own_work, is_allowed ? work : &uninterruptible_work);
  work->is_interruptible = is_allowed;
}

void os_interrupt(OsThread thread, OsWork *work) {
  if (work->is_interruptible) send_signal(thread);
}

#ifdef __GLIBC__

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __cxa_thread_atexit_impl(void (*destructor)(void *), void *argument, void *in_library);

static void (*exit_handler)(void);
static int exit_status;

static void call_exit_handler(void *unused) {
  (void)unused;
  exit_handler();
}

/*
 * `exit` calls the newest handler first, and a library that a worker loads, such as OpenSSL, adds a
 * newer one than ours. Only the destructors of the exiting thread's C++ variables come before them
 * all. Those of the main thread run at no other time.
 */
static void go_first_at_exit(void (*handler)(void)) {
  if (gettid() != getpid() || exit_handler != NULL) return;
  exit_handler = handler;
  __cxa_thread_atexit_impl(call_exit_handler, NULL, &exit_status);
}

static void (*limited_handler)(void);
static OsThread exiting_thread;
static _Atomic OsThread flushing_thread;
static atomic_int watcher_count;
static pthread_mutex_t countdown_gate = PTHREAD_MUTEX_INITIALIZER;

static void sleep_for(long ms) {
  struct timespec left = {ms / 1000, ms % 1000 * 1000000L};
  while (nanosleep(&left, &left) != 0) continue;
}

static void wait_for_deadline(void) {
  pthread_setspecific(own_work, NULL);
  watcher_count++;
  pthread_mutex_lock(&countdown_gate);
  pthread_mutex_unlock(&countdown_gate);
  sleep_for(EXIT_DEADLINE_MS);
}

/*
 * libuv's destructor, for one, waits for a thread of its pool that is stuck in a worker's call.
 * `fcloseall` flushes the streams as `exit` would have.
 */
static void flush_at_deadline(OsWork *work) {
  (void)work;
  flushing_thread = pthread_self();
  wait_for_deadline();
  fcloseall();
  _exit(exit_status);
}

/*
 * Either thread's flush may block at the full pipe that a worker was stuck at. A signal makes it go
 * on to the other streams. Nothing helps one that waits for a lock.
 */
static void hurry_at_deadline(OsWork *work) {
  (void)work;
  wait_for_deadline();
  for (int ms = 0; ms < FLUSH_DEADLINE_MS; ms += HURRY_EVERY_MS) {
    sleep_for(HURRY_EVERY_MS);
    send_signal(exiting_thread);
    if (flushing_thread != 0) send_signal(flushing_thread);
  }
  _exit(exit_status);
}

/* A thread needs malloc as it starts, so it must be running before any other is frozen. */
static void start_watcher(OsWork *work) {
  int count = watcher_count;
  OsThread thread;
  if (os_start_thread(&thread, work) != 0) return;
  os_detach_thread(thread);
  while (watcher_count == count) os_yield();
}

static void begin_limited_exit(int status, void *unused) {
  static OsWork flush = {.run = flush_at_deadline}, hurry = {.run = hurry_at_deadline};
  (void)unused;
  exit_status = status;
  exiting_thread = pthread_self();
  pthread_setspecific(own_work, NULL);
  pthread_mutex_lock(&countdown_gate);
  start_watcher(&flush);
  start_watcher(&hurry);
  limited_handler();
  /* Its reader may take any time, as a pager does. A frozen thread may have its lock. */
  fflush_unlocked(stdout);
  pthread_mutex_unlock(&countdown_gate);
}

void os_limit_exit(void (*handler)(void)) {
  if (limited_handler != NULL) return;
  limited_handler = handler;
  if (on_exit(begin_limited_exit, NULL) != 0) handler();
}

#else

/* Other C libraries do not let a handler go first, or tell it the exit's status. */
#define go_first_at_exit(handler) ((void)0)

void os_limit_exit(void (*handler)(void)) {
  handler();
}

#endif

void os_at_exit(void (*handler)(void)) {
  static bool has_handler;
  has_handler = has_handler || atexit(handler) == 0;
  go_first_at_exit(handler);
}

void os_freeze(OsThread thread) {
  is_freezing = true;
  send_signal(thread);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t news = PTHREAD_COND_INITIALIZER;

/* It is seldom held for as long as going to sleep would take. */
void workers_lock(void) {
  for (int attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
    if (pthread_mutex_trylock(&lock) == 0) return;
  }
  pthread_mutex_lock(&lock);
}

void workers_unlock(void) {
  pthread_mutex_unlock(&lock);
}

bool os_wait_for_news(int ms) {
  struct timespec until;
  clock_gettime(CLOCK_REALTIME, &until);
  until.tv_nsec += ms * 1000000L;
  until.tv_sec += until.tv_nsec / 1000000000L;
  until.tv_nsec %= 1000000000L;
  return pthread_cond_timedwait(&news, &lock, &until) == 0;
}

void os_send_news(void) {
  pthread_cond_broadcast(&news);
}

double os_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void os_yield(void) {
  sched_yield();
}

long os_count_cores(void) {
#ifdef CPU_COUNT
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return sysconf(_SC_NPROCESSORS_ONLN);
}
