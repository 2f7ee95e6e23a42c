/* The threads that belong to the process and to no state: this module's own, and libuv's pool. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "posix.h"

/* These are libuv's. Before 1.45 its stacks had the system's default size. */
#define DEFAULT_POOL_SIZE 4
#define LARGEST_POOL_SIZE 1024
#define POOL_STACK_SIZE ((size_t)8 * 1024 * 1024)

int start_background_thread(void *(*run)(void *), void *argument) {
  sigset_t all;
  sigset_t before;
  pthread_t thread;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int error = pthread_create(&thread, NULL, run, argument);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (error == 0) pthread_detach(thread);
  return error;
}

static int read_pool_size(void) {
  const char *setting = getenv("UV_THREADPOOL_SIZE");
  long size = setting != NULL ? strtol(setting, NULL, 10) : DEFAULT_POOL_SIZE;
  if (size < 0 || size > LARGEST_POOL_SIZE) return LARGEST_POOL_SIZE;
  return size == 0 ? 1 : (int)size;
}

static void *pass_gate(void *gate) {
  pthread_mutex_lock(gate);
  pthread_mutex_unlock(gate);
  return NULL;
}

/* Has as many threads as the pool's live at one time. Gives 0, or else an errno. */
static int try_pool_threads(void) {
  pthread_t threads[LARGEST_POOL_SIZE];
  pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
  pthread_attr_t attributes;
  size_t stack_size = 0;
  pthread_attr_init(&attributes);
  pthread_attr_getstacksize(&attributes, &stack_size);
  if (stack_size < POOL_STACK_SIZE) pthread_attr_setstacksize(&attributes, POOL_STACK_SIZE);
  int count = 0;
  int error = 0;
  pthread_mutex_lock(&gate);
  for (int size = read_pool_size(); count < size; count++) {
    error = pthread_create(&threads[count], &attributes, pass_gate, &gate);
    if (error != 0) break;
  }
  pthread_mutex_unlock(&gate);
  while (count > 0) pthread_join(threads[--count], NULL);
  pthread_attr_destroy(&attributes);
  return error;
}

/*
 * libuv starts its pool at the first request of any state, and aborts if it cannot. So the same is
 * tried here just before. The C library keeps the stacks for the next threads, which are libuv's.
 */
static int posix_check_pool(lua_State *L) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static bool has_pool;
  pthread_mutex_lock(&lock);
  int error = has_pool ? 0 : try_pool_threads();
  has_pool = error == 0;
  pthread_mutex_unlock(&lock);
  errno = error;
  return push_outcome(L, error == 0);
}

void define_threads(lua_State *L) {
  static const luaL_Reg functions[] = {{"checkPool", posix_check_pool}, {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
}
