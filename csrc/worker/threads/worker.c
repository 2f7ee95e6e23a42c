/* A worker's thread and its queue of messages, and ending workers when their maker ends. */
#include <stdlib.h>

#include "threads.h"

/* At an exit a worker has this long to close by itself, and then this long to be stopped. */
#define CLOSING_MS 200
#define STOPPING_MS 100
#define LOOK_MS 10

/* One that has writes to finish has this much longer to close. */
#define WRITING_MS 2000

#define LINGER_SECONDS 150e-6

/* The workers of every state whose threads have not been joined, since `exit` must find them all.
 */
static Worker *running_workers;

Worker *find_own_worker(lua_State *L) {
  lua_getfield(L, LUA_REGISTRYINDEX, OWN_WORKER);
  Worker *worker = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return worker;
}

Worker *check_own_worker(lua_State *L) {
  Worker *worker = find_own_worker(L);
  if (worker == NULL) luaL_error(L, "this state is no worker's");
  return worker;
}

/* Gives whether it was listed. */
static bool unlist_locked(const Worker *worker) {
  Worker **link = &running_workers;
  while (*link != NULL && *link != worker) link = &(*link)->next;
  if (*link == NULL) return false;
  *link = worker->next;
  return true;
}

void worker_release(Worker *worker) {
  workers_lock();
  bool is_last = --worker->holders == 0;
  workers_unlock();
  if (!is_last) return;
  free_chain(worker->first);
  free_chain(worker->unsent);
  mt_remote *remote = worker->remote;
  if (remote != NULL) mt_remote_release(remote);
  if (worker->maker != NULL) mt_remote_release(worker->maker);
  free(worker->settings);
  free(worker->farewell);
  free(worker);
}

/*
 * Waking a core takes several times as long as a short call does. So a worker whose last call came
 * hard on the heels of the one before stays awake for a moment. Any other sleeps at once.
 */
void worker_linger(Worker *worker) {
  worker->idle_since = os_seconds();
  while (worker->is_in_demand && !worker->has_mail &&
         os_seconds() - worker->idle_since < LINGER_SECONDS)
    os_yield();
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
  worker->is_in_demand = os_seconds() - worker->idle_since < LINGER_SECONDS;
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

static void run_worker(OsWork *work) {
  Worker *worker = (Worker *)work;
  state_run(worker);
  Message *farewell = worker->farewell;
  worker->farewell = NULL;
  workers_lock();
  worker->has_ended = true;
  bool is_given_up = worker->is_given_up;
  if (is_given_up) unlist_locked(worker);
  os_send_news();
  workers_unlock();
  message_post(worker->maker, farewell);
  if (!is_given_up) return;
  os_detach_thread(worker->thread);
  worker_release(worker);
}

/* Until it has returned, the thread runs the destructors that libraries have for its data. */
void worker_join_locked(Worker *worker) {
  if (!unlist_locked(worker)) return;
  workers_unlock();
  os_join_thread(worker->thread);
  worker_release(worker);
  workers_lock();
}

static bool is_busy_locked(const Worker *worker) {
  return !worker->has_ended && os_is_other_thread(worker->thread);
}

static void freeze_busy_workers(void) {
  workers_lock();
  for (const Worker *worker = running_workers; worker != NULL; worker = worker->next) {
    if (is_busy_locked(worker)) os_freeze(worker->thread);
  }
  workers_unlock();
}

/* Other libraries take themselves apart after this, and a busy worker would be using them. */
static void end_all_workers(void) {
  workers_end(NULL);
  bool is_any_busy = false;
  workers_lock();
  for (const Worker *worker = running_workers; worker != NULL; worker = worker->next) {
    is_any_busy |= is_busy_locked(worker);
  }
  workers_unlock();
  if (is_any_busy) os_limit_exit(freeze_busy_workers);
}

int worker_start(Worker *worker) {
  worker->work.run = run_worker;
  worker->work.on_interrupt = stop_here;
  workers_lock();
  os_at_exit(end_all_workers);
  int failure = os_start_thread(&worker->thread, &worker->work);
  if (failure == 0) {
    worker->holders++;
    worker->next = running_workers;
    running_workers = worker;
  }
  workers_unlock();
  return failure;
}

/* Does what is due so many milliseconds into the ending. Gives whether any is to be waited for. */
static bool urge_locked(const mt_remote *maker, int ms) {
  bool is_any = false;
  for (Worker *worker = running_workers; worker != NULL; worker = worker->next) {
    if (maker != NULL && worker->maker != maker) continue;
    if (worker->is_given_up || !is_busy_locked(worker)) continue;
    int late_ms = ms - CLOSING_MS - (worker->has_writes ? WRITING_MS : 0);
    if (late_ms < 0)
      worker_close_locked(worker);
    else if (late_ms < STOPPING_MS)
      stop_locked(worker);
    else
      worker->is_given_up = true;
    is_any |= !worker->is_given_up;
  }
  return is_any;
}

static Worker *find_ended_locked(const mt_remote *maker) {
  for (Worker *worker = running_workers; worker != NULL; worker = worker->next) {
    if (worker->has_ended && (maker == NULL || worker->maker == maker)) return worker;
  }
  return NULL;
}

void workers_end(const mt_remote *maker) {
  workers_lock();
  for (int ms = 0; urge_locked(maker, ms);) {
    if (!os_wait_for_news(LOOK_MS)) ms += LOOK_MS;
  }
  for (Worker *ended; (ended = find_ended_locked(maker)) != NULL;) worker_join_locked(ended);
  workers_unlock();
}
