/*
 * All that the core needs from the operating system. `posix.c` and `windows.c` each provide it, and
 * every other file is ISO C. On Windows a descriptor is a handle, but 0 is still standard input.
 */
#ifndef MICROTASK_SYSTEM_H
#define MICROTASK_SYSTEM_H

#include <errno.h>

#include "compiler.h"

/* Monotonic milliseconds. */
INTERNAL double system_clock(void);

/* The same time, but it may be a few milliseconds behind, and is several times as cheap to read. */
INTERNAL double system_coarse_clock(void);

#define WAIT_DESCRIPTORS 3

/*
 * Uses no CPU. A signal ends it early, and so does input on a descriptor that is not -1. Returns
 * whether the first has input.
 */
INTERNAL bool system_wait(double ms, const int descriptors[WAIT_DESCRIPTORS]);

/* A wakeup ends a wait on its `descriptor`. Any thread may send it, and so may a signal handler. */
typedef struct Wakeup {
  int descriptor, write_descriptor;
} Wakeup;

INTERNAL bool wakeup_open(Wakeup *wakeup);
INTERNAL void wakeup_send(const Wakeup *wakeup);
INTERNAL void wakeup_clear(const Wakeup *wakeup);
INTERNAL void wakeup_close(const Wakeup *wakeup);

typedef enum Signal {
  SIGNAL_INTERRUPT,
  SIGNAL_TERMINATE,
  SIGNAL_HANG_UP,
  SIGNAL_BROKEN_PIPE,
  SIGNAL_QUIT,
  SIGNAL_COUNT
} Signal;

/*
 * Has each of those signals call `handler`. Whoever started the process may have had it ignore a
 * request to terminate or a hang-up, as `nohup` does, and then that stays so.
 */
INTERNAL void system_catch_signals(void (*handler)(Signal signal));

/* Gives the signals back the actions that they had before. */
INTERNAL void system_release_signals(void);

/*
 * For a handler: ends the process as the signal would have, had nothing caught it. On Linux the
 * handlers of `at_quick_exit` run first.
 */
INTERNAL void system_end_by(Signal signal);

/* For a handler: the same after some seconds. */
INTERNAL void system_end_later(Signal signal, unsigned seconds);

/* If such an end is coming, it is put off until so many seconds from now. */
INTERNAL void system_reprieve(unsigned seconds);

/* Whether a signal has just ended a blocking read or write of a standard stream. */
INTERNAL bool system_stdio_was_interrupted(void);

/* Whether a write to standard output has failed, although it has a reader. */
INTERNAL bool system_output_is_lost(void);

/* Whether a write to standard output or standard error has failed because its reader is gone. */
INTERNAL bool system_output_is_closed(void);

/*
 * Opens the null device in the place of a standard descriptor that is closed. Otherwise the next
 * file or socket would take that number, and `print` would write to it.
 */
INTERNAL void system_fill_standard_descriptors(void);

/* Whether so many more could be opened just now. */
INTERNAL bool system_has_free_descriptors(int count);

/* Whether both paths lead to one regular file, by whatever names or links. */
INTERNAL bool system_is_same_file(const char *path, const char *other);

#define REAL_PATH_SIZE 4096

/*
 * Writes a file's absolute path, which has no links in it except on Windows. Returns false if there
 * is no such file.
 */
INTERNAL bool system_real_path(const char *path, char result[REAL_PATH_SIZE]);

INTERNAL bool system_input_is_terminal(void);

/*
 * As `system`, which however has the whole process ignore Ctrl-C while it waits. The shell starts
 * with no signal blocked, and with none ignored but for a hang-up under `nohup`.
 */
INTERNAL int system_execute(const char *command);

/* Holds back SIGINT on this thread, or lets it through. Returns whether it was held before. */
INTERNAL bool system_hold_interrupts(bool is_held);

/*
 * A ticker interrupts the thread that made it, as a signal handler does, each time that this has
 * used so much CPU time. It leaves a thread alone while that waits, so it cuts no call short. The
 * system may tick less often than it is asked to, so each tick is told the time since the last.
 */
typedef struct Ticker Ticker;
typedef void (*Tick)(void *data, double cpu_ms);

/* It does not run yet. Returns NULL if this system has none, or if memory has run out. */
INTERNAL Ticker *ticker_new(Tick tick, void *data);

/* Starts it, or with 0 stops it. Any one thread at a time may. False if the system refuses. */
INTERNAL bool ticker_set_interval(Ticker *ticker, double ms);

/* Whether the caller is the thread that it interrupts. */
INTERNAL bool ticker_is_here(const Ticker *ticker);

/* Drops its ticks, or on its own thread stops dropping them. This makes no call to the system. */
INTERNAL void ticker_mute(Ticker *ticker, bool is_muted);

/* Another thread than its own may do this only while it is muted. */
INTERNAL void ticker_free(Ticker *ticker);

/* Keeps the shared library that holds this address loaded until the process exits. */
INTERNAL void system_keep_loaded(const void *address);

/* Gives memory that is aligned to its size, which is a power of two, or NULL. */
INTERNAL void *system_map(size_t size);
INTERNAL void system_unmap(void *memory, size_t size);

/* Lets the system take back a part of that memory, until it is next written to. */
INTERNAL void system_discard(void *memory, size_t size);

/* Has `malloc` give back the memory that it keeps between the blocks which are in use. */
INTERNAL void system_trim_malloc(void);

/* One lock for the little that all the states of a process share. */
INTERNAL void process_lock(void);
INTERNAL void process_unlock(void);

typedef struct Mutex Mutex;

/* Returns NULL if memory has run out. */
INTERNAL Mutex *mutex_new(void);
INTERNAL void mutex_lock(Mutex *mutex);
INTERNAL void mutex_unlock(Mutex *mutex);
INTERNAL void mutex_free(Mutex *mutex);

/*
 * An integer that threads and signal handlers share. Atomics are optional in C11, so it is used
 * only through these functions. The last two return the value that it had before.
 */
#ifdef _WIN32
typedef volatile long SharedInt;
#else
typedef _Atomic int SharedInt;
#endif

INTERNAL int shared_load(const SharedInt *shared);
INTERNAL int shared_exchange(SharedInt *shared, int value);
INTERNAL int shared_add(SharedInt *shared, int change);

static inline void system_clear_error(void) {
  errno = 0;
}

/* Whether the last call of the C library's that failed did so because no descriptor was free. */
static inline bool system_lacked_descriptors(void) {
  return errno == EMFILE || errno == ENFILE;
}

#endif
