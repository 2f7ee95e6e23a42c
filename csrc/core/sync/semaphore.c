#include "semaphore.h"

#include "../async/activation.h"
#include "../async/operation.h"
#include "../async/waitlist.h"
#include "../base/repair_list.h"
#include "../promise/combinators.h"
#include "grants.h"
#include "object.h"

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

/* [-0, +0, m] The receipt is made in advance, so that granting a permit needs little memory. */
static void prepare_receipt(lua_State *L, Runtime *rt, Index semaphore, Index operation) {
  Index receipt = lua_gettop(L) + 1;
  const Activation *active = running_call(L, rt);
  values_new(L, 1, GRANT_CALL);
  lua_createtable(L, 0, 2);
  object_init(L, rt, TYPE_PERMIT, semaphore);
  lua_pushboolean(L, true);
  lua_rawsetp(L, -2, rt);
  lua_pushvalue(L, -1);
  lua_rawseti(L, receipt, VALUES_ORIGIN);
  lua_rawseti(L, receipt, GRANT_PERMIT);
  context_push(L, rt);
  lua_rawseti(L, receipt, GRANT_CONTEXT);
  if (active != NULL) {
    activation_push_call(L, active);
    lua_rawseti(L, receipt, GRANT_CALL);
  }
  slot_set(L, operation, OPERATION_VALUE);
}

/* [-0, +0, m] `grants_reserve` must have been called. */
static void grant(lua_State *L, Runtime *rt, Semaphore *semaphore, Index operation) {
  slot_take(L, operation, OPERATION_VALUE);
  node_at(L, operation)->is_resolved = true;
  semaphore->free--;
  grants_add(L, rt, lua_gettop(L));
  promise_settle(L, rt, operation, OUTCOME_VALUES);
  receipt_begin_grace(rt);
}

void semaphore_join(lua_State *L, Runtime *rt, Index index, Index operation) {
  Semaphore *semaphore = semaphore_at(L, index);
  if (semaphore->free > 0) {
    grants_reserve(L, rt);
    grant(L, rt, semaphore, operation);
  } else {
    operation_wait_in_line(L, rt, operation, push_user_value(L, index, SEMAPHORE_WAITERS));
  }
}

/* [-0, +0, m] For the operation on top. A lock that is held for long must not keep every loser. */
static void thin_acquirer(lua_State *L, Runtime *rt, Index semaphore, Index line) {
  if (!promise_is_abandoned(L, rt, lua_gettop(L))) return;
  operation_set_aside(L, rt, lua_gettop(L), semaphore);
  waitlist_note_departure(L, line);
}

void semaphore_acquire(lua_State *L, Runtime *rt, Index index) {
  if (UNLIKELY(waitlist_needs_thinning(semaphore_at(L, index)->waiters)))
    waitlist_thin(L, rt, index, SEMAPHORE_WAITERS, thin_acquirer);
  if (operation_begin(L, rt) == NULL) return;
  Index operation = lua_gettop(L);
  prepare_receipt(L, rt, index, operation);
  semaphore_join(L, rt, index, operation);
  lua_settop(L, operation);
}

void semaphore_serve(lua_State *L, Runtime *rt, Index index) {
  Semaphore *semaphore = semaphore_at(L, index);
  if (!waitlist_may_have_waiters(semaphore->waiters)) return;
  Index waiters = push_user_value(L, index, SEMAPHORE_WAITERS);
  int note = repair_note(L, rt, index);
  for (; semaphore->free > 0; lua_settop(L, waiters)) {
    grants_reserve(L, rt);
    lua_pushvalue(L, waiters);
    if (waitlist_take(L) == NULL) break;
    if (UNLIKELY(promise_is_abandoned(L, rt, waiters + 1)))
      operation_set_aside(L, rt, waiters + 1, index);
    else
      grant(L, rt, semaphore, waiters + 1);
  }
  repair_dismiss(rt, note);
  waitlist_trim(L, waiters);
  lua_pop(L, 1);
}

/* [-0, +1, -] Pushes the state of a permit's semaphore, and returns that if the permit is open. */
static Semaphore *push_semaphore_of(lua_State *L, const Runtime *rt, Index permit) {
  lua_rawgetp(L, permit, type_key(rt, TYPE_PERMIT));
  return test_type(L, rt, -1, TYPE_SEMAPHORE);
}

void permit_close(lua_State *L, Runtime *rt, Index permit) {
  Semaphore *semaphore = push_semaphore_of(L, rt, permit);
  if (semaphore != NULL) {
    lua_pushnil(L);
    lua_rawsetp(L, permit, type_key(rt, TYPE_PERMIT));
    semaphore->free++;
    semaphore_serve(L, rt, lua_gettop(L));
  }
  lua_pop(L, 1);
}

/* [-0, +0, -] */
static bool has_waiters(lua_State *L, const Runtime *rt, Index permit) {
  const Semaphore *semaphore = push_semaphore_of(L, rt, permit);
  lua_pop(L, 1);
  return semaphore != NULL && waitlist_may_have_waiters(semaphore->waiters);
}

/* A permit that goes back may be granted again, which adds to the list. */
bool permits_take_back(lua_State *L, Runtime *rt) {
  Index permit = lua_gettop(L) + 1;
  Index receipt = permit + 1;
  bool has_taken = false;
  reserve_stack(L, 0);
  grants_forget_spent(L, rt);
  for (lua_Integer i = 1; i <= sync_state(rt)->grant_count; i++, lua_settop(L, permit - 1)) {
    if (!grants_push(L, rt, i)) continue;
    if (!lua_isnil(L, receipt) && !grant_void_if_lost(L, rt, receipt, has_waiters(L, rt, permit)))
      continue;
    permit_close(L, rt, permit);
    has_taken = true;
  }
  return has_taken;
}
