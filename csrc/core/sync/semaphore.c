/*
 * A permit that has been granted, and that no code has got yet, cannot be in a `<close>` variable.
 * So the runtime must notice when its `await` will never come.
 *
 * Each such permit is listed, and its receipt is listed weakly beside it: see `receipt.h`. Until
 * the receipt is spent, the permit has the runtime's address as a key. Nearly all are spent by the
 * end of the drain, which is when the rest are looked at.
 *
 * A realm gives its permits back as it closes, even those that it has dropped. So it has a *tally*
 * for each semaphore, which its permits share: a table with their count, until they have gone back.
 */
#include "semaphore.h"

#include "../async/activation.h"
#include "../async/operation.h"
#include "../async/resumption.h"
#include "../async/waitlist.h"
#include "../base/repair_list.h"
#include "../promise/combinators.h"
#include "object.h"

#define MIN_GRANT_LIMIT 32

enum { SEMAPHORE_WAITERS = 1 };

enum { TALLY_COUNT = 1 };

/* A permit's receipt has one value, and after it the context and the call, if any, that asked. */
enum { GRANT_PERMIT = 1, GRANT_CONTEXT, GRANT_CALL };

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

/* [-0, +0, -] For the permit on top. */
static bool is_unspent(lua_State *L, const Runtime *rt) {
  return has_key(L, rt) && has_key(L, type_key(rt, TYPE_PERMIT));
}

/* [-1, +0, m] Only a new place needs memory. */
static void store_in_list(lua_State *L, const Runtime *rt, Root list, lua_Integer place) {
  push_root(L, rt, list);
  lua_insert(L, -2);
  lua_rawseti(L, -2, place);
  lua_pop(L, 1);
}

/* [-0, +0, m] Runs no finalizer. */
static void grants_forget_spent(lua_State *L, Runtime *rt) {
  SyncState *state = edit_sync_state(rt);
  Index permits = lua_gettop(L) + 1;
  Index receipts = permits + 1;
  lua_Integer kept = 0;
  push_root(L, rt, ROOT_GRANTS);
  push_root(L, rt, ROOT_GRANT_RECEIPTS);
  for (lua_Integer place = 1; place <= state->grant_count; place++, lua_settop(L, receipts)) {
    lua_rawgeti(L, permits, place);
    if (!is_unspent(L, rt)) continue;
    lua_rawgeti(L, receipts, place);
    lua_rawseti(L, receipts, ++kept);
    lua_rawseti(L, permits, kept);
  }
  for (lua_Integer place = kept + 1; place <= state->grant_count; place++) {
    lua_pushboolean(L, false);
    lua_rawseti(L, permits, place);
  }
  lua_pop(L, 2);
  state->grant_count = kept;
  state->grant_limit = 2 * kept;
}

/*
 * [-0, +0, m] Makes room for one more. Runs no finalizer. Spent permits are dropped whenever the
 * list has doubled, so that a long drain can free them.
 */
static void grants_reserve(lua_State *L, Runtime *rt) {
  const SyncState *state = sync_state(rt);
  if (state->grant_count >= state->grant_limit + MIN_GRANT_LIMIT) grants_forget_spent(L, rt);
  lua_pushboolean(L, false);
  store_in_list(L, rt, ROOT_GRANTS, state->grant_count + 1);
  lua_pushboolean(L, false);
  store_in_list(L, rt, ROOT_GRANT_RECEIPTS, state->grant_count + 1);
}

/* [-0, +2, -] Pushes a permit, and its receipt unless that was collected. Says if it is unspent. */
static bool grants_push(lua_State *L, const Runtime *rt, lua_Integer place) {
  push_root(L, rt, ROOT_GRANTS);
  lua_rawgeti(L, -1, place);
  lua_replace(L, -2);
  bool is_open = is_unspent(L, rt);
  push_root(L, rt, ROOT_GRANT_RECEIPTS);
  lua_rawgeti(L, -1, place);
  lua_replace(L, -2);
  return is_open;
}

static const void *tally_key(const Runtime *rt) {
  return &sync_state(rt)->grant_count;
}

/* [-0, +0, m] Gives the permit on top the current realm's tally. */
static void give_tally(lua_State *L, Runtime *rt, Index semaphore) {
  Index permit = lua_gettop(L);
  Index realm = permit + 1;
  reserve_stack(L, 0);
  lua_createtable(L, TALLY_COUNT, 0);
  context_push_part(L, rt, CONTEXT_REALM);
  lua_insert(L, realm);
  Index tally = realm + 1;
  if (lua_getiuservalue(L, realm, REALM_PERMITS) == LUA_TNIL) {
    push_weak_table(L, "k");
    /* A finalizer may have made the table in the meantime. */
    if (lua_getiuservalue(L, realm, REALM_PERMITS) == LUA_TNIL) lua_pop(L, 1);
    set_user_value(L, realm, REALM_PERMITS, lua_gettop(L));
  }
  Index tallies = lua_gettop(L);
  lua_pushvalue(L, semaphore);
  if (lua_rawget(L, tallies) == LUA_TNIL) {
    lua_pushinteger(L, 0);
    lua_rawseti(L, tally, TALLY_COUNT);
    lua_pushvalue(L, semaphore);
    lua_pushvalue(L, tally);
    lua_rawset(L, tallies);
    lua_pushvalue(L, tally);
  }
  lua_rawsetp(L, permit, tally_key(rt));
  lua_settop(L, permit);
}

/* [-0, +0, -] Changes a permit's tally, if it has one. Returns false if that has gone back. */
static bool change_tally(lua_State *L, const Runtime *rt, Index permit, int change) {
  Index tally = lua_gettop(L) + 1;
  bool has_tally = lua_rawgetp(L, permit, tally_key(rt)) == LUA_TTABLE;
  bool is_counted = has_tally && lua_rawgeti(L, tally, TALLY_COUNT) == LUA_TNUMBER;
  if (is_counted) {
    lua_pushinteger(L, lua_tointeger(L, -1) + change);
    lua_rawseti(L, tally, TALLY_COUNT);
  }
  lua_settop(L, tally - 1);
  return is_counted || !has_tally;
}

/* [-0, +0, m] The receipt is made in advance, so that granting a permit needs little memory. */
static void prepare_receipt(lua_State *L, Runtime *rt, Index semaphore, Index operation) {
  Index receipt = lua_gettop(L) + 1;
  const Activation *active = enclosing_call(L, rt);
  values_new(L, 1, GRANT_CALL);
  lua_createtable(L, 0, 2);
  object_init(L, rt, TYPE_PERMIT, semaphore);
  lua_pushboolean(L, true);
  lua_rawsetp(L, -2, rt);
  if (UNLIKELY(current_context(rt)->is_in_realm)) give_tally(L, rt, semaphore);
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
  lua_rawgeti(L, -1, GRANT_PERMIT);
  if (UNLIKELY(context_state(rt)->has_realms)) change_tally(L, rt, lua_gettop(L), 1);
  store_in_list(L, rt, ROOT_GRANTS, ++edit_sync_state(rt)->grant_count);
  lua_pushvalue(L, -1);
  store_in_list(L, rt, ROOT_GRANT_RECEIPTS, sync_state(rt)->grant_count);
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
  if (UNLIKELY(rt->features & FEATURE_OBSERVED)) observe_wait(L, rt, lua_gettop(L), "acquire", 0);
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
    if (!UNLIKELY(context_state(rt)->has_realms) || change_tally(L, rt, permit, -1))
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

/* [-0, +?, m] Says whether the permit must go back. `is_needed` is whether others wait for one. */
static bool grant_void_if_lost(lua_State *L, Runtime *rt, Index receipt, bool is_needed) {
  if (lua_rawgeti(L, receipt, VALUES_VOIDED) != LUA_TNIL) return true;
  lua_rawgeti(L, receipt, GRANT_CONTEXT);
  if (context_cancellation(L)) {
    lua_rawseti(L, receipt, VALUES_VOIDED);
    return true;
  }
  const char *cause = NULL;
  if (lua_rawgeti(L, receipt, GRANT_CALL) != LUA_TNIL &&
      node_at(L, -1)->outcome == OUTCOME_REJECTED)
    cause = "the call that asked for it has failed";
  else if (is_needed && lua_rawgeti(L, receipt, VALUES_UNWANTED) != LUA_TNIL &&
           lua_toboolean(L, -1))
    cause = "nothing waited for it any more, and others did";
  if (cause != NULL) values_void(L, rt, receipt, cause);
  return cause != NULL;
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

void grants_void_for_realm(lua_State *L, Runtime *rt, const Realm *realm) {
  Index top = lua_gettop(L);
  Index receipt = top + 2;
  for (lua_Integer place = 1; place <= sync_state(rt)->grant_count; place++, lua_settop(L, top)) {
    if (!grants_push(L, rt, place) || lua_isnil(L, receipt)) continue;
    lua_rawgeti(L, receipt, GRANT_CONTEXT);
    if (((const Context *)lua_touserdata(L, -1))->realm == realm)
      values_void(L, rt, receipt, "its realm was stopped");
  }
}

/* [-0, +0, -] For the tally on top. */
static lua_Integer read_tally(lua_State *L) {
  lua_rawgeti(L, -1, TALLY_COUNT);
  lua_Integer count = lua_tointeger(L, -1);
  lua_pop(L, 1);
  return count;
}

bool permits_are_held(lua_State *L, Index realm) {
  Index tallies = push_user_value(L, realm, REALM_PERMITS);
  bool are_held = false;
  for (lua_pushnil(L); !are_held && lua_istable(L, tallies) && lua_next(L, tallies); lua_pop(L, 1))
    are_held = read_tally(L) > 0;
  lua_settop(L, tallies - 1);
  return are_held;
}

void permits_return_held(lua_State *L, Runtime *rt, Index realm) {
  if (!permits_are_held(L, realm)) return;
  grants_void_for_realm(L, rt, lua_touserdata(L, realm));
  Index tallies = push_user_value(L, realm, REALM_PERMITS);
  Index semaphore = tallies + 1;
  for (lua_pushnil(L); lua_next(L, tallies); lua_pop(L, 1)) {
    semaphore_at(L, semaphore)->free += (double)read_tally(L);
    lua_pushnil(L);
    lua_rawseti(L, -2, TALLY_COUNT);
    semaphore_serve(L, rt, semaphore);
  }
  lua_pop(L, 1);
}
