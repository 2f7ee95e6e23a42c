/*
 * `system.h` for Windows, which has no signals. It tells of Ctrl-C on a new thread, and that one
 * suspends the state's own while the handler runs, just as a signal would have interrupted it.
 */
#include "system.h"

#include <errno.h>
#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define WIN32_LEAN_AND_MEAN
#define NOGDI
#include <windows.h>

#define LONGEST_WAIT_MS 1e9

/* CREATE_WAITABLE_TIMER_HIGH_RESOLUTION, which older headers lack. */
#define EXACT_TIMER 2

double system_clock(void) {
  LARGE_INTEGER count;
  LARGE_INTEGER frequency;
  QueryPerformanceCounter(&count);
  QueryPerformanceFrequency(&frequency);
  return (double)count.QuadPart * 1e3 / (double)frequency.QuadPart;
}

/* Its coarse clock counts from another moment. */
double system_coarse_clock(void) {
  return system_clock();
}

/* Only the low 32 bits of a handle count, even in a 64-bit process. */
static HANDLE handle_of(int descriptor) {
  return descriptor == 0 ? GetStdHandle(STD_INPUT_HANDLE) : LongToHandle(descriptor);
}

/* A wait's own timeout is good only to 16 ms, and so is a timer before Windows 10 of 2018. */
static HANDLE start_exact_timer(double ms) {
  HANDLE timer = CreateWaitableTimerExW(NULL, NULL, EXACT_TIMER, TIMER_ALL_ACCESS);
  LARGE_INTEGER due = {.QuadPart = -(LONGLONG)(ms * 1e4) - 1};
  if (timer != NULL) SetWaitableTimer(timer, &due, 0, NULL, NULL, FALSE);
  return timer;
}

/* A console is also ready when it gains the focus or a key comes up, and a read would then block.
 */
static bool has_real_input(HANDLE input) {
  INPUT_RECORD record;
  DWORD count = 0;
  while (PeekConsoleInputW(input, &record, 1, &count)) {
    if (count == 0) return false;
    const KEY_EVENT_RECORD *key = &record.Event.KeyEvent;
    if (record.EventType == KEY_EVENT && key->bKeyDown && key->uChar.UnicodeChar != 0) break;
    ReadConsoleInputW(input, &record, 1, &count);
  }
  return true;
}

static HANDLE keyboard_event;

/* It passes Ctrl-C on to a handler such as that of `lua`, which needs the wait to end. */
static BOOL WINAPI end_waits(DWORD event) {
  (void)event;
  SetEvent(keyboard_event);
  return FALSE;
}

static BOOL CALLBACK watch_keyboard(INIT_ONCE *once, void *unused, void **context) {
  (void)once, (void)unused, (void)context;
  keyboard_event = CreateEventW(NULL, TRUE, FALSE, NULL);
  return keyboard_event != NULL && SetConsoleCtrlHandler(end_waits, TRUE);
}

static bool is_keyboard_watched(void) {
  static INIT_ONCE once = INIT_ONCE_STATIC_INIT;
  return InitOnceExecuteOnce(&once, watch_keyboard, NULL, NULL);
}

/* The handler after ours needs a moment to ask the script to stop. */
static void await_next_handler(void) {
  enum { HANDLER_MS = 20 };
  Sleep(HANDLER_MS);
  ResetEvent(keyboard_event);
}

bool system_wait(double ms, const int descriptors[WAIT_DESCRIPTORS]) {
  HANDLE watched[WAIT_DESCRIPTORS + 2];
  DWORD count = 0;
  for (int i = 0; i < WAIT_DESCRIPTORS; i++) {
    if (descriptors[i] != -1) watched[count++] = handle_of(descriptors[i]);
  }
  if (is_keyboard_watched()) watched[count++] = keyboard_event;
  ms = fmin(ms, LONGEST_WAIT_MS);
  HANDLE timer = start_exact_timer(ms);
  if (timer != NULL) watched[count++] = timer;
  DWORD timeout = timer != NULL ? INFINITE : (DWORD)ceil(ms);
  DWORD first = WaitForMultipleObjects(count, watched, FALSE, timeout) - WAIT_OBJECT_0;
  if (timer != NULL) CloseHandle(timer);
  if (first < count && watched[first] == keyboard_event) await_next_handler();
  return descriptors[0] != -1 && first == 0 && has_real_input(watched[0]);
}

/* The event stays set until it is cleared, so a host's wait for it takes nothing away. */
bool wakeup_open(Wakeup *wakeup) {
  HANDLE event = CreateEventW(NULL, TRUE, FALSE, NULL);
  *wakeup = (Wakeup){HandleToLong(event), HandleToLong(event)};
  return event != NULL;
}

void wakeup_send(const Wakeup *wakeup) {
  SetEvent(handle_of(wakeup->descriptor));
}

void wakeup_clear(const Wakeup *wakeup) {
  ResetEvent(handle_of(wakeup->descriptor));
}

void wakeup_close(const Wakeup *wakeup) {
  CloseHandle(handle_of(wakeup->descriptor));
}

static SRWLOCK signal_lock = SRWLOCK_INIT;
static void (*signal_handler)(Signal signal);
static HANDLE catching_thread;
static volatile bool has_cancelled_io;

static Signal signal_of(DWORD event) {
  if (event == CTRL_C_EVENT) return SIGNAL_INTERRUPT;
  if (event == CTRL_BREAK_EVENT) return SIGNAL_QUIT;
  return event == CTRL_CLOSE_EVENT ? SIGNAL_HANG_UP : SIGNAL_TERMINATE;
}

/* A thread has really stopped only once its context can be read. */
static void interrupt_thread(Signal signal) {
  CONTEXT context = {.ContextFlags = CONTEXT_CONTROL};
  if (SuspendThread(catching_thread) == (DWORD)-1) return;
  GetThreadContext(catching_thread, &context);
  signal_handler(signal);
  has_cancelled_io = signal != SIGNAL_QUIT;
  if (signal != SIGNAL_QUIT) CancelSynchronousIo(catching_thread);
  ResumeThread(catching_thread);
}

/* When a console closes, the process ends as soon as this returns, and else a few seconds later. */
static BOOL WINAPI pass_event_on(DWORD event) {
  Signal signal = signal_of(event);
  AcquireSRWLockExclusive(&signal_lock);
  bool is_caught = catching_thread != NULL;
  if (is_caught) interrupt_thread(signal);
  ReleaseSRWLockExclusive(&signal_lock);
  if (is_caught && (signal == SIGNAL_HANG_UP || signal == SIGNAL_TERMINATE)) Sleep(INFINITE);
  return is_caught;
}

void system_catch_signals(void (*handler)(Signal signal)) {
  signal_handler = handler;
  catching_thread = OpenThread(THREAD_ALL_ACCESS, FALSE, GetCurrentThreadId());
  SetConsoleCtrlHandler(pass_event_on, TRUE);
}

void system_release_signals(void) {
  AcquireSRWLockExclusive(&signal_lock);
  CloseHandle(catching_thread);
  catching_thread = NULL;
  ReleaseSRWLockExclusive(&signal_lock);
  SetConsoleCtrlHandler(pass_event_on, FALSE);
}

/* An orderly exit would wait for whatever locks the suspended thread holds. */
void system_end_by(Signal signal) {
  (void)signal;
  TerminateProcess(GetCurrentProcess(), STATUS_CONTROL_C_EXIT);
}

/* Windows has a deadline of its own for the events that this is for, and grants no reprieve. */
void system_end_later(Signal signal, unsigned seconds) {
  (void)signal, (void)seconds;
}

void system_reprieve(unsigned seconds) {
  (void)seconds;
}

bool system_stdio_was_interrupted(void) {
  return has_cancelled_io && (ferror(stdin) || feof(stdin) || ferror(stdout) || ferror(stderr));
}

/* Writing to a pipe fails for no other reason. */
static bool has_lost_its_reader(FILE *stream, DWORD which) {
  return ferror(stream) && GetFileType(GetStdHandle(which)) == FILE_TYPE_PIPE;
}

bool system_output_is_closed(void) {
  return has_lost_its_reader(stdout, STD_OUTPUT_HANDLE) ||
         has_lost_its_reader(stderr, STD_ERROR_HANDLE);
}

bool system_output_is_lost(void) {
  return ferror(stdout) && !has_lost_its_reader(stdout, STD_OUTPUT_HANDLE);
}

/* A new handle never takes the place of a standard one. */
void system_fill_standard_descriptors(void) {
}

/* Handles have no small limit. */
bool system_has_free_descriptors(int count) {
  (void)count;
  return true;
}

static bool identify_file(const char *path, BY_HANDLE_FILE_INFORMATION *identity) {
  DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  HANDLE file = CreateFileA(path, 0, sharing, NULL, OPEN_EXISTING, 0, NULL);
  if (file == INVALID_HANDLE_VALUE) return false;
  bool is_known = GetFileType(file) == FILE_TYPE_DISK && GetFileInformationByHandle(file, identity);
  CloseHandle(file);
  return is_known;
}

bool system_is_same_file(const char *path, const char *other) {
  BY_HANDLE_FILE_INFORMATION first;
  BY_HANDLE_FILE_INFORMATION second;
  return identify_file(path, &first) && identify_file(other, &second) &&
         first.dwVolumeSerialNumber == second.dwVolumeSerialNumber &&
         first.nFileIndexHigh == second.nFileIndexHigh &&
         first.nFileIndexLow == second.nFileIndexLow;
}

bool system_real_path(const char *path, char result[REAL_PATH_SIZE]) {
  return _fullpath(result, path, REAL_PATH_SIZE) != NULL &&
         GetFileAttributesA(result) != INVALID_FILE_ATTRIBUTES;
}

/* `_isatty` would take the null device for a terminal too. */
bool system_input_is_terminal(void) {
  DWORD mode = 0;
  return GetConsoleMode(GetStdHandle(STD_INPUT_HANDLE), &mode);
}

/* Here `system` leaves Ctrl-C alone. */
int system_execute(const char *command) {
  errno = 0;
  return system(command);
}

/* Another thread's handler cannot be held back. */
bool system_hold_interrupts(bool is_held) {
  (void)is_held;
  return true;
}

/* A running ticker has a thread of its own, which suspends the other for each tick. */
struct Ticker {
  Tick tick;
  void *data;
  HANDLE thread;
  DWORD thread_id;
  HANDLE runner; /* or NULL */
  HANDLE stop;
  DWORD interval_ms;
  double ticked_ms;
  SharedInt is_muted;
};

static double read_cpu_ms(HANDLE thread) {
  FILETIME made, ended, kernel, user;
  if (!GetThreadTimes(thread, &made, &ended, &kernel, &user)) return 0;
  double high = (double)kernel.dwHighDateTime + user.dwHighDateTime;
  return (ldexp(high, 32) + kernel.dwLowDateTime + user.dwLowDateTime) / 1e4;
}

/* The lock keeps it from running beside the handler of Ctrl-C, or beside another tick. */
static void pass_tick_on(Ticker *ticker, double cpu_ms) {
  CONTEXT context = {.ContextFlags = CONTEXT_CONTROL};
  AcquireSRWLockExclusive(&signal_lock);
  if (SuspendThread(ticker->thread) != (DWORD)-1) {
    if (GetThreadContext(ticker->thread, &context) && !shared_load(&ticker->is_muted))
      ticker->tick(ticker->data, cpu_ms);
    ResumeThread(ticker->thread);
  }
  ReleaseSRWLockExclusive(&signal_lock);
}

static DWORD WINAPI run_ticker(void *data) {
  Ticker *ticker = data;
  while (WaitForSingleObject(ticker->stop, ticker->interval_ms) == WAIT_TIMEOUT) {
    double ms = read_cpu_ms(ticker->thread) - ticker->ticked_ms;
    if (ms <= 0) continue;
    ticker->ticked_ms += ms;
    if (!shared_load(&ticker->is_muted)) pass_tick_on(ticker, ms);
  }
  return 0;
}

Ticker *ticker_new(Tick tick, void *data) {
  Ticker *ticker = malloc(sizeof *ticker);
  if (ticker == NULL) return NULL;
  *ticker = (Ticker){.tick = tick, .data = data, .thread_id = GetCurrentThreadId()};
  ticker->thread = OpenThread(THREAD_ALL_ACCESS, FALSE, ticker->thread_id);
  ticker->stop = CreateEventW(NULL, FALSE, FALSE, NULL);
  if (ticker->thread != NULL && ticker->stop != NULL) return ticker;
  ticker_free(ticker);
  return NULL;
}

bool ticker_set_interval(Ticker *ticker, double ms) {
  if (ticker->runner != NULL) {
    SetEvent(ticker->stop);
    WaitForSingleObject(ticker->runner, INFINITE);
    CloseHandle(ticker->runner);
    ticker->runner = NULL;
  }
  if (ms == 0) return true;
  ticker->interval_ms = (DWORD)ceil(ms);
  ticker->ticked_ms = read_cpu_ms(ticker->thread);
  ticker->runner = CreateThread(NULL, 0, run_ticker, ticker, 0, NULL);
  return ticker->runner != NULL;
}

bool ticker_is_here(const Ticker *ticker) {
  return ticker->thread_id == GetCurrentThreadId();
}

void ticker_mute(Ticker *ticker, bool is_muted) {
  shared_exchange(&ticker->is_muted, is_muted);
}

void ticker_free(Ticker *ticker) {
  ticker_set_interval(ticker, 0);
  if (ticker->thread != NULL) CloseHandle(ticker->thread);
  if (ticker->stop != NULL) CloseHandle(ticker->stop);
  free(ticker);
}

void system_keep_loaded(const void *address) {
  HMODULE library = NULL;
  GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     address, &library);
}

/* A block of this size comes straight from the system, and goes back to it. */
void *system_map(size_t size) {
  return _aligned_malloc(size, size);
}

void system_unmap(void *memory, size_t size) {
  (void)size;
  _aligned_free(memory);
}

void system_discard(void *memory, size_t size) {
  VirtualAlloc(memory, size, MEM_RESET, PAGE_READWRITE);
}

/* Its heap does that by itself. */
void system_trim_malloc(void) {
}

static SRWLOCK process_mutex = SRWLOCK_INIT;

void process_lock(void) {
  AcquireSRWLockExclusive(&process_mutex);
}

void process_unlock(void) {
  ReleaseSRWLockExclusive(&process_mutex);
}

struct Mutex {
  SRWLOCK handle;
};

Mutex *mutex_new(void) {
  Mutex *mutex = malloc(sizeof *mutex);
  if (mutex != NULL) InitializeSRWLock(&mutex->handle);
  return mutex;
}

void mutex_lock(Mutex *mutex) {
  AcquireSRWLockExclusive(&mutex->handle);
}

void mutex_unlock(Mutex *mutex) {
  ReleaseSRWLockExclusive(&mutex->handle);
}

void mutex_free(Mutex *mutex) {
  free(mutex);
}

/* Every write is interlocked. An interlocked read would make the threads that read take turns. */
int shared_load(const SharedInt *shared) {
  return (int)*shared;
}

int shared_exchange(SharedInt *shared, int value) {
  return (int)InterlockedExchange(shared, value);
}

int shared_add(SharedInt *shared, int change) {
  return (int)InterlockedExchangeAdd(shared, change);
}
