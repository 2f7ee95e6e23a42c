/* A worker's thread and its queue of messages, and ending workers when their maker ends. */
#include <sched.h>
#include <stdlib.h>
#include <time.h>

#include "threads.h"

/* As large as a main thread's usually is, since Lua's limits on nesting are made for that. */
#define STACK_SIZE ((size_t)8 * 1024 * 1024)

/* At an exit a worker has this long to close by itself, and then this long to be stopped. */
#define CLOSING_MS 200
#define STOPPING_MS 100
#define LOOK_MS 10

#define LINGER_SECONDS 150e-6

/* The workers of every state, since `exit` must find them all. The lock is held only briefly. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t one_has_ended = PTHREAD_COND_INITIALIZER;
static Worker *running_workers;

void workers_lock(void) {
  pthread_mutex_lock(&lock);
}

void workers_unlock(void) {
  pthread_mutex_unlock(&lock);
}

void worker_release(Worker *worker) {
  workers_lock();
  bool is_last = --worker->holders == 0;
  workers_unlock();
  if (!is_last) return;
  for (Message *message = worker->first, *next; message != NULL; message = next) {
    next = message->next;
    free(message);
  }
  mt_remote *remote = worker->remote;
  if (remote != NULL) mt_remote_release(remote);
  if (worker->maker != NULL) mt_remote_release(worker->maker);
  free(worker->settings);
  free(worker->farewell);
  free(worker);
}

static double read_clock(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/*
 * Waking a core takes several times as long as a short call does. So a worker whose last call came
 * hard on the heels of the one before stays awake for a moment. Any other sleeps at once.
 */
void worker_linger(Worker *worker) {
  worker->idle_since = read_clock();
  while (worker->is_in_demand && !worker->has_mail &&
         read_clock() - worker->idle_since < LINGER_SECONDS)
    sched_yield();
}

/* A close goes before all that waits. A message that was withdrawn leaves a ring with no work. */
static void take_message(lua_State *L, void *data) {
  if (L == NULL) return;
  Worker *worker = data;
  workers_lock();
  bool must_close = worker->is_closing && !worker->has_heard_close;
  Message *message = worker->is_closing ? NULL : worker->first;
  if (message != NULL) worker->first = message->next;
  worker->has_heard_close = worker->is_closing;
  worker->has_mail = worker->first != NULL;
  workers_unlock();
  worker->is_in_demand = read_clock() - worker->idle_since < LINGER_SECONDS;
  if (message != NULL) message_deliver(L, OWN_LISTENER, message);
  if (!must_close) return;
  lua_getfield(L, LUA_REGISTRYINDEX, OWN_LISTENER);
  lua_pushliteral(L, "close");
  lua_call(L, 1, 0);
}

void worker_ring(Worker *worker) {
  mt_remote *remote = worker->remote;
  worker->has_mail = true;
  mt_post(remote, take_message, worker);
}

void worker_close_locked(Worker *worker) {
  if (worker->is_listening && !worker->is_closing) worker_ring(worker);
  worker->is_closing = true;
}

static void *run_worker(void *data) {
  Worker *worker = data;
  state_run(worker);
  Message *farewell = worker->farewell;
  worker->farewell = NULL;
  workers_lock();
  Worker **link = &running_workers;
  while (*link != worker) link = &(*link)->next;
  *link = worker->next;
  worker->has_ended = true;
  pthread_cond_broadcast(&one_has_ended);
  workers_unlock();
  message_post(worker->maker, farewell);
  worker_release(worker);
  return NULL;
}

/* Other libraries take themselves apart after this, and a busy worker would be using them. */
static void end_all_workers(void) {
  workers_end(NULL);
}

int worker_start(Worker *worker) {
  static bool has_exit_handler;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_SIZE);
  workers_lock();
  has_exit_handler = has_exit_handler || atexit(end_all_workers) == 0;
  int failure = pthread_create(&worker->thread, &attributes, run_worker, worker);
  if (failure == 0) {
    worker->holders++;
    worker->next = running_workers;
    running_workers = worker;
  }
  workers_unlock();
  pthread_attr_destroy(&attributes);
  return failure;
}

/* Gives whether any such worker is still running. */
static bool visit_locked(const mt_remote *maker, void (*visit)(Worker *worker)) {
  bool is_any = false;
  for (Worker *worker = running_workers; worker != NULL; worker = worker->next) {
    if (maker != NULL && worker->maker != maker) continue;
    if (worker->is_given_up || pthread_equal(worker->thread, pthread_self())) continue;
    visit(worker);
    is_any = true;
  }
  return is_any;
}

/* Gives whether the time has passed, and not just a worker ended. */
static bool wait_a_little_locked(void) {
  struct timespec until;
  clock_gettime(CLOCK_REALTIME, &until);
  until.tv_nsec += LOOK_MS * 1000000L;
  until.tv_sec += until.tv_nsec / 1000000000L;
  until.tv_nsec %= 1000000000L;
  return pthread_cond_timedwait(&one_has_ended, &lock, &until) != 0;
}

static void give_up_locked(Worker *worker) {
  worker->is_given_up = true;
}

void workers_end(const mt_remote *maker) {
  workers_lock();
  for (int ms = 0; ms < CLOSING_MS + STOPPING_MS;) {
    if (!visit_locked(maker, ms < CLOSING_MS ? worker_close_locked : stop_locked)) break;
    if (wait_a_little_locked()) ms += LOOK_MS;
  }
  visit_locked(maker, give_up_locked);
  workers_unlock();
}
