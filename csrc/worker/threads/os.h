/* All that workers need from the operating system. `os_posix.c` and `os_windows.c` provide it. */
#ifndef MICROTASK_WORKER_OS_H
#define MICROTASK_WORKER_OS_H

#include <stdbool.h>

#ifndef INTERNAL
#define INTERNAL extern
#endif

#ifdef _WIN32
typedef void *OsThread;
#else
#include <pthread.h>
typedef pthread_t OsThread;
#endif

/* As large as a main thread's usually is, since Lua's limits on nesting are made for that. */
#define OS_STACK_SIZE ((size_t)8 * 1024 * 1024)

/* What a thread runs. It must last until the thread has begun. */
typedef struct OsWork OsWork;
struct OsWork {
  void (*run)(OsWork *work);
  bool (*on_interrupt)(OsWork *work); /* like a signal handler; gives whether it was expected */
  _Atomic bool is_interruptible;
};

/* Gives 0, or else an errno. The thread must later be joined or detached. */
INTERNAL int os_start_thread(OsThread *thread, OsWork *work);
INTERNAL void os_join_thread(OsThread thread);
INTERNAL void os_detach_thread(OsThread thread);

/* Whether waiting for it could end: it is not this thread, and the process has not killed it. */
INTERNAL bool os_is_other_thread(OsThread thread);

/* Lets this thread be interrupted, or no longer. */
INTERNAL void os_allow_interrupts(OsWork *work, bool is_allowed);

/*
 * Calls the work's `on_interrupt` while its thread stands still, and ends a blocking call such as
 * `io.read`. The lock must be held.
 */
INTERNAL void os_interrupt(OsThread thread, OsWork *work);

/*
 * Has `exit` call the handler, where possible before all others. It may call it twice.
 * The lock must be held.
 */
INTERNAL void os_at_exit(void (*handler)(void));

/*
 * For that handler: gives the rest of the exit a deadline, where the C library allows, and then
 * calls this one, before any other handler that has yet to run. The lock must not be held.
 */
INTERNAL void os_limit_exit(void (*handler)(void));

/*
 * The thread runs no more, so it cannot use a library that is taking itself apart. It keeps any
 * lock that it has, even malloc's, so the exit must have its deadline first. The lock must be held.
 */
INTERNAL void os_freeze(OsThread thread);

/* The one lock of all workers. It is held only briefly. */
INTERNAL void workers_lock(void);
INTERNAL void workers_unlock(void);

/* Lets go of the lock until the news or the timeout comes. Gives whether it was the news. */
INTERNAL bool os_wait_for_news(int ms);
INTERNAL void os_send_news(void);

INTERNAL double os_seconds(void);
INTERNAL void os_yield(void);
INTERNAL long os_count_cores(void);

#endif
