/* Eight states on eight threads pass messages round a ring, while a ninth terminates one. */
#include "host.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STATES = 8, MESSAGES = 500 };

typedef struct Worker {
  pthread_t thread;
  mt_remote *remote;
  struct Worker *next;
  mt_ticket all_received;
  int received;
} Worker;

static pthread_barrier_t barrier;

static void receive(lua_State *L, void *data) {
  Worker *worker = data;
  CHECK(L != NULL);
  if (++worker->received == MESSAGES) CHECK(mt_resolve(L, worker->all_received, 0));
}

static int send_to_next(lua_State *L) {
  Worker *next = ((Worker *)lua_touserdata(L, lua_upvalueindex(1)))->next;
  CHECK(mt_post(next->remote, receive, next));
  return 0;
}

static void *work(void *data) {
  Worker *worker = data;
  lua_State *L = open_state();
  mt_allow_termination(L);
  worker->remote = mt_remote_acquire(L);
  worker->all_received = mt_promise_new(L, NULL, NULL);
  lua_setglobal(L, "allReceived");
  lua_pushlightuserdata(L, worker);
  lua_pushcclosure(L, send_to_next, 1);
  lua_setglobal(L, "send");
  lua_pushinteger(L, MESSAGES);
  lua_setglobal(L, "count");
  pthread_barrier_wait(&barrier);
  RUN(L, "run(function() for _ = 1, count do send() await(nextTurn()) end await(allReceived) end)");
  CHECK(worker->received == MESSAGES);

  pthread_barrier_wait(&barrier);
  mt_push(L, "mainRealm");
  CHECK(eval(L, -1, "while true do end", 0) == MT_TERMINATED);
  RUN(L, "await(sleep(1))");
  lua_close(L);
  return NULL;
}

static void *take_profile(void *L) {
  RUN(L, "require('microtask.profile').start():stop()");
  return NULL;
}

/* The second thread is likely to get the `pthread_t` of the first. */
static void profile_on_successive_threads(void) {
  lua_State *L = open_state();
  for (int i = 0; i < 2; i++) {
    pthread_t thread;
    pthread_create(&thread, NULL, take_profile, L);
    pthread_join(thread, NULL);
  }
  lua_close(L);
}

static atomic_bool has_forked;

/* Starting and stopping a profile take the lock that all the states of a process share. */
static void *keep_taking_profiles(void *L) {
  while (!has_forked) RUN(L, "for _ = 1, 100 do start():stop() end");
  return NULL;
}

static int fork_beside_profiles(void) {
  enum { FORKS = 300, PATIENCE_SECONDS = 20 };
  lua_State *L = open_state();
  lua_State *other = open_state();
  RUN(other, "start = require('microtask.profile').start");
  pthread_t thread;
  pthread_create(&thread, NULL, keep_taking_profiles, other);
  for (int i = 0; i < FORKS; i++) {
    pid_t child = fork();
    if (child == 0) {
      alarm(PATIENCE_SECONDS);
      lua_close(L);
      _Exit(EXIT_SUCCESS);
    }
    int status = 0;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
  }
  has_forked = true;
  pthread_join(thread, NULL);
  lua_close(other);
  lua_close(L);
  return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
  if (argc > 1 && strcmp(argv[1], "fork") == 0) return fork_beside_profiles();
  Worker workers[STATES] = {0};
  profile_on_successive_threads();
  pthread_barrier_init(&barrier, NULL, STATES + 1);
  for (int i = 0; i < STATES; i++) workers[i].next = &workers[(i + 1) % STATES];
  for (int i = 0; i < STATES; i++) pthread_create(&workers[i].thread, NULL, work, &workers[i]);
  pthread_barrier_wait(&barrier);
  pthread_barrier_wait(&barrier);
  for (int i = 0; i < STATES; i++) {
    CHECK(mt_terminate(workers[i].remote));
    mt_remote_release(workers[i].remote);
  }
  for (int i = 0; i < STATES; i++) pthread_join(workers[i].thread, NULL);
  printf("%d states got %d messages each\n", STATES, MESSAGES);
  return EXIT_SUCCESS;
}
