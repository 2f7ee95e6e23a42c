/*
 * A C module that does its work on a thread: `primes.count(limit)` gives a promise of the number of
 * primes up to the limit. Cancelling it stops the thread.
 */
#define MT_MODULE

#include <lauxlib.h>
#include <microtask.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

typedef struct Job {
  lua_Integer limit, count;
  atomic_bool is_cancelled;
  mt_ticket ticket;
  mt_remote *remote;
} Job;

static bool is_prime(lua_Integer number) {
  for (lua_Integer divisor = 2; divisor <= number / divisor; divisor++) {
    if (number % divisor == 0) return false;
  }
  return true;
}

/* The loop calls this, with no state if that was closed first. A cancelled ticket takes nothing. */
static void deliver(lua_State *L, void *data) {
  Job *job = data;
  mt_ticket ticket = job->ticket;
  lua_Integer count = job->count;
  free(job);
  if (L == NULL) return;
  lua_pushinteger(L, count);
  mt_resolve(L, ticket, 1);
}

/* The thread touches no Lua state. The loop waits for it as long as it holds the remote. */
static void *work(void *data) {
  Job *job = data;
  mt_remote *remote = job->remote;
  for (lua_Integer number = job->limit; number >= 2 && !job->is_cancelled; number--)
    job->count += is_prime(number);
  if (!mt_post(remote, deliver, job)) free(job);
  mt_remote_release(remote);
  return NULL;
}

/* It is called only while the ticket is good, and so never after `deliver` has freed the job. */
static void cancel(lua_State *L, void *data) {
  (void)L;
  ((Job *)data)->is_cancelled = true;
}

static int count_primes(lua_State *L) {
  lua_Integer limit = luaL_checkinteger(L, 1);
  Job *job = calloc(1, sizeof *job);
  if (job == NULL) return luaL_error(L, "not enough memory");
  job->limit = limit;
  job->ticket = mt_promise_new(L, cancel, job);
  if (job->ticket != 0) {
    pthread_t thread;
    job->remote = mt_remote_acquire(L);
    if (pthread_create(&thread, NULL, work, job) == 0) {
      pthread_detach(thread);
      return 1;
    }
    mt_remote_release(job->remote);
    lua_pushliteral(L, "primes: cannot start a thread");
    mt_reject(L, job->ticket);
  }
  free(job);
  return 1;
}

int luaopen_primes(lua_State *L) {
  static const luaL_Reg functions[] = {{"count", count_primes}, {NULL, NULL}};
  mt_import(L);
  luaL_newlib(L, functions);
  return 1;
}
