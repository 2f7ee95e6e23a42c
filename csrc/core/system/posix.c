/* `system.h` for Linux and other POSIX systems. */

/* `dladdr` is POSIX only since 2024. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "system.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif
#ifdef __linux__
#include <sys/syscall.h>
#endif

#define LONGEST_WAIT_MS 1e9

#ifndef CLOCK_MONOTONIC_COARSE
#define CLOCK_MONOTONIC_COARSE CLOCK_MONOTONIC
#endif

static double read_clock_ms(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

double system_clock(void) {
  return read_clock_ms(CLOCK_MONOTONIC);
}

double system_coarse_clock(void) {
  return read_clock_ms(CLOCK_MONOTONIC_COARSE);
}

static void sleep_exactly(double ms) {
  int64_t ns = (int64_t)(ms * 1e6) + 1;
  struct timespec span = {.tv_sec = (time_t)(ns / 1000000000), .tv_nsec = (long)(ns % 1000000000)};
  nanosleep(&span, NULL);
}

bool system_wait(double ms, const int descriptors[WAIT_DESCRIPTORS]) {
  struct pollfd watched[WAIT_DESCRIPTORS];
  bool has_descriptor = false;
  for (int i = 0; i < WAIT_DESCRIPTORS; i++) {
    watched[i] = (struct pollfd){.fd = descriptors[i], .events = POLLIN};
    has_descriptor |= descriptors[i] >= 0;
  }
  ms = fmin(ms, LONGEST_WAIT_MS);
  if (has_descriptor)
    poll(watched, WAIT_DESCRIPTORS, (int)ceil(ms));
  else
    sleep_exactly(ms);
  return watched[0].revents != 0;
}

bool wakeup_open(Wakeup *wakeup) {
  int ends[2];
  system_fill_standard_descriptors();
  if (pipe(ends) != 0) return false;
  for (int i = 0; i < 2; i++) {
    fcntl(ends[i], F_SETFD, FD_CLOEXEC);
    fcntl(ends[i], F_SETFL, O_NONBLOCK);
  }
  *wakeup = (Wakeup){ends[0], ends[1]};
  return true;
}

/* A write fails only if the pipe is full, and then the wait ends anyway. */
void wakeup_send(const Wakeup *wakeup) {
  int saved = errno;
  if (write(wakeup->write_descriptor, "", 1) < 0) errno = saved;
}

void wakeup_clear(const Wakeup *wakeup) {
  char bytes[256];
  while (read(wakeup->descriptor, bytes, sizeof bytes) == sizeof bytes) continue;
}

void wakeup_close(const Wakeup *wakeup) {
  close(wakeup->descriptor);
  close(wakeup->write_descriptor);
}

static const int SIGNAL_NUMBERS[SIGNAL_COUNT] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGQUIT};
static struct sigaction earlier_actions[SIGNAL_COUNT];
static void (*volatile signal_handler)(Signal signal);
static pthread_t catching_thread;

/* The handler reaches into the state, so it must run on that state's own thread. */
static void pass_signal_on(int number) {
  int saved = errno;
  for (int signal = 0; signal < SIGNAL_COUNT; signal++) {
    if (SIGNAL_NUMBERS[signal] != number) continue;
    if (pthread_equal(pthread_self(), catching_thread))
      signal_handler((Signal)signal);
    else
      pthread_kill(catching_thread, number);
  }
  errno = saved;
}

static volatile sig_atomic_t ending_number;

static void raise_ending_signal(void) {
  if (ending_number == 0) return;
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, ending_number);
  sigaction(ending_number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
  pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
  (void)raise(ending_number);
}

/* Not every system has C's `quick_exit`. */
#ifndef __linux__
#define at_quick_exit(handler) ((void)0)
#define quick_exit(status) raise_ending_signal()
#endif

/* A signal that stops the script must also end a blocking call such as `io.read`. */
void system_catch_signals(void (*handler)(Signal signal)) {
  /* It is the oldest such handler, and so runs last. */
  if (signal_handler == NULL) (void)at_quick_exit(raise_ending_signal);
  /* The alarm of `system_end_later` outlasts the state. */
  system_keep_loaded(SIGNAL_NUMBERS);
  signal_handler = handler;
  catching_thread = pthread_self();
  for (int signal = 0; signal < SIGNAL_COUNT; signal++) {
    struct sigaction action = {.sa_handler = pass_signal_on};
    if (signal == SIGNAL_BROKEN_PIPE || signal == SIGNAL_QUIT) action.sa_flags = SA_RESTART;
    sigfillset(&action.sa_mask);
    sigaction(SIGNAL_NUMBERS[signal], NULL, &earlier_actions[signal]);
    bool stays_ignored = earlier_actions[signal].sa_handler == SIG_IGN &&
                         (signal == SIGNAL_TERMINATE || signal == SIGNAL_HANG_UP);
    if (!stays_ignored) sigaction(SIGNAL_NUMBERS[signal], &action, NULL);
  }
}

void system_release_signals(void) {
  for (int signal = 0; signal < SIGNAL_COUNT; signal++) {
    sigaction(SIGNAL_NUMBERS[signal], &earlier_actions[signal], NULL);
  }
}

void system_end_by(Signal signal) {
  ending_number = SIGNAL_NUMBERS[signal];
  quick_exit(128 + ending_number);
}

static volatile sig_atomic_t fatal_signal = SIGNAL_COUNT;

static void end_at_alarm(int number) {
  (void)number;
  system_end_by((Signal)fatal_signal);
}

void system_end_later(Signal signal, unsigned seconds) {
  fatal_signal = signal;
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = end_at_alarm}, NULL);
  alarm(seconds);
}

void system_reprieve(unsigned seconds) {
  if (fatal_signal != SIGNAL_COUNT) alarm(seconds);
}

bool system_stdio_was_interrupted(void) {
  return errno == EINTR && (ferror(stdin) || ferror(stdout) || ferror(stderr));
}

static bool has_lost_its_reader(FILE *stream) {
  struct pollfd watched = {.fd = fileno(stream)};
  return ferror(stream) && poll(&watched, 1, 0) > 0;
}

bool system_output_is_closed(void) {
  return has_lost_its_reader(stdout) || has_lost_its_reader(stderr);
}

bool system_output_is_lost(void) {
  return ferror(stdout) && !has_lost_its_reader(stdout);
}

void system_fill_standard_descriptors(void) {
  for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++) {
    if (fcntl(descriptor, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) return;
  }
}

bool system_has_free_descriptors(int count) {
  if (count == 0) return true;
  int descriptor = open("/", O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return !system_lacked_descriptors();
  bool has_more = system_has_free_descriptors(count - 1);
  close(descriptor);
  return has_more;
}

bool system_is_same_file(const char *path, const char *other) {
  struct stat first;
  struct stat second;
  return stat(path, &first) == 0 && stat(other, &second) == 0 && S_ISREG(first.st_mode) &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

bool system_real_path(const char *path, char result[REAL_PATH_SIZE]) {
  static_assert(PATH_MAX <= REAL_PATH_SIZE, "realpath may write that much");
  return realpath(path, result) != NULL;
}

bool system_input_is_terminal(void) {
  return isatty(STDIN_FILENO);
}

/* Gives 0, or else an errno. */
static int start_shell(pid_t *child, const char *command) {
  extern char **environ; /* NOLINT(readability-redundant-declaration): only glibc declares it */
  char *arguments[] = {"sh", "-c", (char *)command, NULL};
  posix_spawnattr_t attributes;
  sigset_t signals;
  int error = posix_spawnattr_init(&attributes);
  if (error != 0) return error;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  sigdelset(&signals, SIGHUP);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  error = posix_spawn(child, "/bin/sh", NULL, &attributes, arguments, environ);
  posix_spawnattr_destroy(&attributes);
  return error;
}

int system_execute(const char *command) {
  pid_t child = 0;
  int status = 0;
  errno = start_shell(&child, command);
  if (errno != 0) return -1;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) return -1;
  }
  errno = 0;
  return status;
}

bool system_hold_interrupts(bool is_held) {
  sigset_t interrupt;
  sigset_t before;
  sigemptyset(&interrupt);
  sigaddset(&interrupt, SIGINT);
  pthread_sigmask(is_held ? SIG_BLOCK : SIG_UNBLOCK, &interrupt, &before);
  return sigismember(&before, SIGINT) == 1;
}

/* A thread that needs both takes them in this order. */
static pthread_mutex_t process_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t tick_signal_mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock_before_fork(void) {
  pthread_mutex_lock(&process_mutex);
  pthread_mutex_lock(&tick_signal_mutex);
}

static void unlock_after_fork(void) {
  pthread_mutex_unlock(&tick_signal_mutex);
  pthread_mutex_unlock(&process_mutex);
}

static void watch_forks(void) {
  pthread_atfork(lock_before_fork, unlock_after_fork, unlock_after_fork);
}

/* A child has only the thread that forked, so a lock that another held would stay held for good. */
static void lock_across_forks(pthread_mutex_t *mutex) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  pthread_mutex_lock(mutex);
}

#ifdef SYS_timer_settime

/*
 * A ticker is a timer on its thread's CPU clock. Linux sends such a signal as the thread goes back
 * to its own code, and so ends no wait with it. Neither `fork` nor `exec` keeps the timer. The
 * calls are made directly, since glibc before 2.34 has them in a library of their own.
 *
 * A signal may still be on its way when its timer is deleted. So a ticker is never freed, but kept
 * for the next user, and the handler stays for good.
 */
struct Ticker {
  Ticker *next;
  atomic_bool is_taken;
  _Atomic uintptr_t listener; /* its thread, or 0 while it is muted or not taken */
  _Atomic unsigned ticked_us; /* on `clock`. It wraps around */
  _Atomic clockid_t clock;
  Tick tick;
  void *data;
  pthread_t thread;
  pid_t thread_id;
  pid_t timer_process; /* that has made `timer`, or 0 */
  int timer;
};

static Ticker *_Atomic tickers;
static int tick_signal;

static unsigned read_cpu_us(clockid_t clock) {
  struct timespec used = {0};
  clock_gettime(clock, &used);
  return (unsigned)used.tv_sec * 1000000U + (unsigned)(used.tv_nsec / 1000);
}

static void pass_tick_on(int number, siginfo_t *info, void *context) {
  (void)number, (void)context;
  Ticker *ticker = tickers;
  while (ticker != NULL && ticker != info->si_value.sival_ptr) ticker = ticker->next;
  if (ticker == NULL || info->si_code != SI_TIMER) return;
  int saved = errno;
  unsigned now = read_cpu_us(ticker->clock);
  unsigned us = now - atomic_exchange(&ticker->ticked_us, now);
  if (ticker->listener == (uintptr_t)pthread_self() && us <= INT_MAX)
    ticker->tick(ticker->data, us / 1e3);
  errno = saved;
}

/* Takes a real-time signal that has no action and is not blocked, as one for `sigwait` would be. */
static int take_unused_signal(void) {
  struct sigaction action = {.sa_sigaction = pass_tick_on, .sa_flags = SA_SIGINFO | SA_RESTART};
  struct sigaction current;
  sigset_t blocked;
  sigfillset(&action.sa_mask);
  pthread_sigmask(SIG_BLOCK, NULL, &blocked);
  /* Programs count up from the first, and tools such as Valgrind down from the last. */
  for (int number = SIGRTMAX - 4; number >= SIGRTMIN; number--) {
    if (sigismember(&blocked, number) || sigaction(number, NULL, &current) != 0) continue;
    if (current.sa_handler != SIG_DFL || sigaction(number, &action, NULL) != 0) continue;
    system_keep_loaded(&tick_signal);
    return number;
  }
  return 0;
}

/* Gives 0 if there is none. A host may have taken the last one for itself since. */
static int find_tick_signal(void) {
  struct sigaction current;
  lock_across_forks(&tick_signal_mutex);
  if (sigaction(tick_signal, NULL, &current) != 0 || current.sa_sigaction != pass_tick_on)
    tick_signal = take_unused_signal();
  int number = tick_signal;
  pthread_mutex_unlock(&tick_signal_mutex);
  return number;
}

static Ticker *take_ticker(void) {
  Ticker *ticker = tickers;
  while (ticker != NULL && atomic_exchange(&ticker->is_taken, true)) ticker = ticker->next;
  if (ticker != NULL) return ticker;
  ticker = calloc(1, sizeof *ticker);
  if (ticker == NULL) return NULL;
  ticker->is_taken = true;
  ticker->next = tickers;
  while (!atomic_compare_exchange_weak(&tickers, &ticker->next, ticker)) continue;
  return ticker;
}

Ticker *ticker_new(Tick tick, void *data) {
  clockid_t clock = 0;
  if (pthread_getcpuclockid(pthread_self(), &clock) != 0) return NULL;
  Ticker *ticker = take_ticker();
  if (ticker == NULL) return NULL;
  ticker->clock = clock;
  ticker->tick = tick;
  ticker->data = data;
  ticker->thread = pthread_self();
  ticker->thread_id = (pid_t)syscall(SYS_gettid);
  ticker_mute(ticker, false);
  return ticker;
}

static bool make_tick_timer(Ticker *ticker) {
  struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = find_tick_signal()};
  event.sigev_value.sival_ptr = ticker;
#ifdef sigev_notify_thread_id
  event.sigev_notify_thread_id = ticker->thread_id;
#else
  event._sigev_un._tid = ticker->thread_id;
#endif
  if (syscall(SYS_timer_create, (clockid_t)ticker->clock, &event, &ticker->timer) != 0)
    return false;
  ticker->timer_process = getpid();
  ticker->ticked_us = read_cpu_us(ticker->clock);
  return true;
}

bool ticker_set_interval(Ticker *ticker, double ms) {
  /* After a `fork`, the timer's number may be that of another. */
  if (ticker->timer_process != getpid()) ticker->timer_process = 0;
  if (ms == 0) {
    if (ticker->timer_process != 0) syscall(SYS_timer_delete, ticker->timer);
    ticker->timer_process = 0;
    return true;
  }
  if (ticker->timer_process == 0 && !make_tick_timer(ticker)) return false;
  long seconds = (long)(ms / 1e3);
  long ns = (long)(fmod(ms, 1e3) * 1e6);
  long period_and_first[] = {seconds, ns, seconds, ns};
  return syscall(SYS_timer_settime, ticker->timer, 0, period_and_first, NULL) == 0;
}

/* A `pthread_t` would not do: the child of a `fork` has the same one, and so may a later thread. */
bool ticker_is_here(const Ticker *ticker) {
  return ticker->thread_id == (pid_t)syscall(SYS_gettid);
}

void ticker_mute(Ticker *ticker, bool is_muted) {
  uintptr_t listener = is_muted ? 0 : (uintptr_t)ticker->thread;
  atomic_store_explicit(&ticker->listener, listener, memory_order_release);
  SIGNAL_FENCE();
}

void ticker_free(Ticker *ticker) {
  ticker_mute(ticker, true);
  ticker_set_interval(ticker, 0);
  ticker->is_taken = false;
}

#else

/* POSIX has no timer that signals one thread, and a signal from a thread would cut waits short. */
Ticker *ticker_new(Tick tick, void *data) {
  (void)tick, (void)data;
  return NULL;
}

bool ticker_set_interval(Ticker *ticker, double ms) {
  (void)ticker, (void)ms;
  return false;
}

bool ticker_is_here(const Ticker *ticker) {
  (void)ticker;
  return false;
}

void ticker_mute(Ticker *ticker, bool is_muted) {
  (void)ticker, (void)is_muted;
}

void ticker_free(Ticker *ticker) {
  (void)ticker;
}

#endif

void system_keep_loaded(const void *address) {
  Dl_info library;
  if (dladdr(address, &library) == 0) return;
  void *handle = dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  if (handle != NULL) dlclose(handle);
}

/* It keeps the upper end of what it maps, so that the next one lies below it with no gap. */
void *system_map(size_t size) {
  char *wide = mmap(NULL, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (wide == MAP_FAILED) return NULL;
  size_t before = size - (uintptr_t)wide % size;
  munmap(wide, before);
  if (before < size) munmap(wide + before + size, size - before);
#ifdef MADV_NOHUGEPAGE
  /* Linux would bring back what has been discarded, to make one huge page of it all. */
  madvise(wide + before, size, MADV_NOHUGEPAGE);
#endif
  return wide + before;
}

void system_unmap(void *memory, size_t size) {
  munmap(memory, size);
}

/* The system's pages may be larger than the range, and it would round the end of that upwards. */
void system_discard(void *memory, size_t size) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  size_t skipped = (page - (uintptr_t)memory % page) % page;
  if (size >= skipped + page)
    madvise((char *)memory + skipped, (size - skipped) / page * page, MADV_DONTNEED);
}

static void trim_malloc(void) {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

/*
 * If the program has replaced glibc's `malloc`, the first trim is what sets that up. It takes no
 * lock to do so, and a second thread that trimmed meanwhile would crash.
 */
void system_trim_malloc(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, trim_malloc);
  trim_malloc();
}

void process_lock(void) {
  lock_across_forks(&process_mutex);
}

void process_unlock(void) {
  pthread_mutex_unlock(&process_mutex);
}

struct Mutex {
  pthread_mutex_t handle;
};

Mutex *mutex_new(void) {
  Mutex *mutex = malloc(sizeof *mutex);
  if (mutex != NULL) pthread_mutex_init(&mutex->handle, NULL);
  return mutex;
}

void mutex_lock(Mutex *mutex) {
  pthread_mutex_lock(&mutex->handle);
}

void mutex_unlock(Mutex *mutex) {
  pthread_mutex_unlock(&mutex->handle);
}

void mutex_free(Mutex *mutex) {
  if (mutex != NULL) pthread_mutex_destroy(&mutex->handle);
  free(mutex);
}

int shared_load(const SharedInt *shared) {
  return atomic_load(shared);
}

int shared_exchange(SharedInt *shared, int value) {
  return atomic_exchange(shared, value);
}

int shared_add(SharedInt *shared, int change) {
  return atomic_fetch_add(shared, change);
}
