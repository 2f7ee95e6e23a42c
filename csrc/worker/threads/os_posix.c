/* `os.h` on POSIX threads. A thread is interrupted by a signal. */
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "os.h"

/* It is ignored by default, and hardly any program has a use for it. */
#define INTERRUPT_SIGNAL SIGURG

static void *run_work(void *work) {
  ((OsWork *)work)->run(work);
  return NULL;
}

int os_start_thread(OsThread *thread, OsWork *work) {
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

static pthread_once_t has_key = PTHREAD_ONCE_INIT;
static pthread_key_t own_work;
static struct sigaction host_action;

static void take_signal(int number, siginfo_t *info, void *context) {
  int saved = errno;
  OsWork *work = pthread_getspecific(own_work);
  if (work == NULL || !work->on_interrupt(work)) {
    if ((host_action.sa_flags & SA_SIGINFO) != 0)
      host_action.sa_sigaction(number, info, context);
    else if (host_action.sa_handler != SIG_DFL && host_action.sa_handler != SIG_IGN)
      host_action.sa_handler(number);
  }
  errno = saved;
}

static void make_key(void) {
  pthread_key_create(&own_work, NULL);
}

void os_allow_interrupts(OsWork *work, bool is_allowed) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, INTERRUPT_SIGNAL);
  pthread_once(&has_key, make_key);
  pthread_setspecific(own_work, is_allowed ? work : NULL);
  pthread_sigmask(is_allowed ? SIG_UNBLOCK : SIG_BLOCK, &signals, NULL);
}

/* With no SA_RESTART, the signal also ends a blocking call. */
void os_interrupt(OsThread thread, OsWork *work) {
  static bool has_handler;
  (void)work;
  if (!has_handler) {
    struct sigaction action = {.sa_sigaction = take_signal, .sa_flags = SA_SIGINFO};
    sigaction(INTERRUPT_SIGNAL, NULL, &host_action);
    has_handler = sigaction(INTERRUPT_SIGNAL, &action, NULL) == 0;
  }
  pthread_kill(thread, INTERRUPT_SIGNAL);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t news = PTHREAD_COND_INITIALIZER;

void workers_lock(void) {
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

void os_sleep(long ms) {
  struct timespec left = {.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000L};
  while (nanosleep(&left, &left) != 0 && errno == EINTR) continue;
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
