/* `os.h` on Windows. A thread is interrupted by suspending it. */
#include <errno.h>
#include <process.h>
#include <stdint.h>
#include <stdlib.h>

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include "os.h"

static unsigned __stdcall run_work(void *work) {
  ((OsWork *)work)->run(work);
  return 0;
}

int os_start_thread(OsThread *thread, OsWork *work) {
  uintptr_t handle = _beginthreadex(NULL, (unsigned)OS_STACK_SIZE, run_work, work,
                                    STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
  *thread = (OsThread)handle;
  return handle != 0 ? 0 : EAGAIN;
}

void os_join_thread(OsThread thread) {
  WaitForSingleObject(thread, INFINITE);
  CloseHandle(thread);
}

void os_detach_thread(OsThread thread) {
  CloseHandle(thread);
}

/* A library's exit handlers run only after the process has killed its other threads. */
bool os_is_other_thread(OsThread thread) {
  return GetThreadId(thread) != GetCurrentThreadId() &&
         WaitForSingleObject(thread, 0) == WAIT_TIMEOUT;
}

void os_allow_interrupts(OsWork *work, bool is_allowed) {
  work->is_interruptible = is_allowed;
}

/* A thread has really stopped only once its context can be read. */
void os_interrupt(OsThread thread, OsWork *work) {
  CONTEXT context = {.ContextFlags = CONTEXT_CONTROL};
  if (SuspendThread(thread) == (DWORD)-1) return;
  bool is_stopped = GetThreadContext(thread, &context) && work->is_interruptible;
  if (is_stopped) work->on_interrupt(work);
  if (is_stopped) CancelSynchronousIo(thread);
  ResumeThread(thread);
}

void os_at_exit(void (*handler)(void)) {
  static bool has_handler;
  has_handler = has_handler || atexit(handler) == 0;
}

void os_limit_exit(void (*handler)(void)) {
  handler();
}

/* The process kills its other threads before any library takes itself apart. */
void os_freeze(OsThread thread) {
  (void)thread;
}

static SRWLOCK lock = SRWLOCK_INIT;
static CONDITION_VARIABLE news = CONDITION_VARIABLE_INIT;

void workers_lock(void) {
  AcquireSRWLockExclusive(&lock);
}

void workers_unlock(void) {
  ReleaseSRWLockExclusive(&lock);
}

bool os_wait_for_news(int ms) {
  return SleepConditionVariableSRW(&news, &lock, (DWORD)ms, 0);
}

void os_send_news(void) {
  WakeAllConditionVariable(&news);
}

double os_seconds(void) {
  LARGE_INTEGER count;
  LARGE_INTEGER frequency;
  QueryPerformanceCounter(&count);
  QueryPerformanceFrequency(&frequency);
  return (double)count.QuadPart / (double)frequency.QuadPart;
}

void os_yield(void) {
  SwitchToThread();
}

long os_count_cores(void) {
  SYSTEM_INFO system;
  GetSystemInfo(&system);
  return (long)system.dwNumberOfProcessors;
}
