#include "semaphore.h"

#include "../async/operation.h"
#include "../async/waitlist.h"
#include "object.h"
#include "receipt.h"

enum { SEMAPHORE_WAITERS = 1 };

/* The state of a permit is its semaphore's, until it is closed. */
typedef struct Semaphore {
  double free;
  const Waitlist *waiters;
} Semaphore;

static Semaphore *semaphore_at(lua_State *L, Index index) {
  return lua_touserdata(L, index);
}

void semaphore_new(lua_State *L, Runtime *rt, double permits) {
  Semaphore *semaphore = push_object(L, rt, TYPE_SEMAPHORE, sizeof *semaphore, SEMAPHORE_WAITERS);
  semaphore->free = permits;
  semaphore->waiters = waitlist_new(L, rt);
  lua_setiuservalue(L, -2, SEMAPHORE_WAITERS);
  object_new(L, rt, TYPE_SEMAPHORE, lua_gettop(L));
  lua_remove(L, -2);
}

/* [-0, +0, m] */
static void grant(lua_State *L, Runtime *rt, Index operation, Index permit) {
  lua_pushvalue(L, permit);
  receipt_fulfil(L, rt, operation, 1, permit);
}

void semaphore_acquire(lua_State *L, Runtime *rt, Index index) {
  if (operation_begin(L, rt) == NULL) return;
  Index operation = lua_gettop(L);
  Semaphore *semaphore = semaphore_at(L, index);
  if (semaphore->free > 0) object_new(L, rt, TYPE_PERMIT, index);
  /* A finalizer may have taken the last one in the meantime. */
  if (semaphore->free > 0) {
    semaphore->free--;
    grant(L, rt, operation, operation + 1);
  } else {
    operation_wait_in_line(L, rt, operation, push_user_value(L, index, SEMAPHORE_WAITERS));
  }
  lua_settop(L, operation);
}

/* [-0, +1, -] Pushes the state of a permit's semaphore, and returns that if the permit is open. */
static Semaphore *push_semaphore_of(lua_State *L, const Runtime *rt, Index permit) {
  lua_rawgetp(L, permit, state_key(rt, TYPE_PERMIT));
  return test_type(L, rt, -1, TYPE_SEMAPHORE);
}

/* [-0, +?, m] `successor` is the permit for the oldest waiter, or 0 if nobody waits. */
static void release(lua_State *L, Runtime *rt, Index semaphore, Index successor) {
  Index waiters = push_user_value(L, semaphore, SEMAPHORE_WAITERS);
  lua_pushvalue(L, waiters);
  if (successor != 0 && waitlist_take(L) != NULL)
    grant(L, rt, waiters + 1, successor);
  else
    semaphore_at(L, semaphore)->free++;
  waitlist_trim(L, waiters);
}

void permit_close(lua_State *L, Runtime *rt, Index permit) {
  Index index = lua_gettop(L) + 1;
  const Semaphore *semaphore = push_semaphore_of(L, rt, permit);
  bool has_waiters = semaphore != NULL && waitlist_may_have_waiters(semaphore->waiters);
  if (has_waiters) object_new(L, rt, TYPE_PERMIT, index);
  /* A finalizer may have closed it in the meantime. */
  if (push_semaphore_of(L, rt, permit) != NULL) {
    lua_pushnil(L);
    lua_rawsetp(L, permit, state_key(rt, TYPE_PERMIT));
    release(L, rt, index, has_waiters ? index + 1 : 0);
  }
  lua_settop(L, index - 1);
}
