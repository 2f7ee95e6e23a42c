#include "semaphore.h"

#include "../async/operation.h"
#include "../async/waitlist.h"
#include "object.h"
#include "receipt.h"

enum { SEMAPHORE_WAITERS = 1 };

/* The state of a permit is its semaphore's, and false once it is closed. */
typedef struct Semaphore {
  double free;
} Semaphore;

static Semaphore *semaphore_at(lua_State *L, Index index) {
  return lua_touserdata(L, index);
}

void semaphore_new(lua_State *L, Runtime *rt, double permits) {
  *(Semaphore *)lua_newuserdatauv(L, sizeof(Semaphore), SEMAPHORE_WAITERS) = (Semaphore){permits};
  waitlist_new(L, rt);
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

void permit_close(lua_State *L, Runtime *rt, Index permit) {
  Index semaphore = lua_gettop(L) + 1;
  if (object_push_state(L, rt, permit, TYPE_PERMIT) && lua_toboolean(L, semaphore)) {
    lua_pushboolean(L, false);
    lua_rawsetp(L, permit, state_key(rt, TYPE_PERMIT));
    lua_getiuservalue(L, semaphore, SEMAPHORE_WAITERS);
    Node *waiter = waitlist_take(L);
    if (waiter == NULL) {
      semaphore_at(L, semaphore)->free++;
    } else {
      waiter->is_resolved = true;
      object_new(L, rt, TYPE_PERMIT, semaphore);
      grant(L, rt, semaphore + 1, semaphore + 2);
    }
  }
  lua_settop(L, semaphore - 1);
}
