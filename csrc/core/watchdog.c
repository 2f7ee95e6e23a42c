/*
 * A count hook is the only way into running Lua code, and it slows that code down. So it is set
 * only while a realm with a limit is the current one, or once the host has allowed termination.
 * Coroutines take it from the thread that makes them. When the time has come it raises at every
 * instruction, so that no `pcall` gets any further.
 */
#include "watchdog.h"

#include "call.h"
#include "context.h"
#include "errors.h"
#include "events.h"
#include "failure.h"
#include "job.h"
#include "promise.h"
#include "realm.h"
#include "source.h"
#include "traceback.h"

#define INSTRUCTIONS_PER_LOOK 250

void watchdog_limit(Runtime *rt, Realm *realm, double ms) {
  realm->limit_ms = ms;
  rt->features |= FEATURE_WATCHED;
}

/* Charges the current realm for its time so far, and says whether that is too much. */
static bool charge_realm(Runtime *rt) {
  Watchdog *dog = &rt->watchdog;
  if (dog->realm == NULL) return false;
  double now = rt->host->clock();
  dog->realm->used_ms += now - dog->since;
  dog->since = now;
  return dog->realm->used_ms > dog->realm->limit_ms;
}

/* [-1, +1, m] Replaces a message with an error that also says where the running code is. */
static void make_stop(lua_State *L, Runtime *rt, const char *name) {
  traceback_push_current(L, rt, lua_gettop(L));
  lua_remove(L, -2);
  make_error(L, rt, name);
}

void watchdog_push_termination(lua_State *L, Runtime *rt) {
  push_root(L, rt, ROOT_TERMINATION);
  if (lua_toboolean(L, -1)) return;
  lua_pop(L, 1);
  lua_pushliteral(L, "execution was terminated");
  make_stop(L, rt, "AbortError");
  lua_pushvalue(L, -1);
  set_root(L, rt, ROOT_TERMINATION);
}

/* [-0, +1, m] */
static void push_overrun(lua_State *L, Runtime *rt) {
  context_push_part(L, rt, CONTEXT_REALM);
  Index index = lua_gettop(L);
  const Realm *realm = lua_touserdata(L, index);
  if (rt->watchdog.overrun != realm) {
    const char *name = lua_tostring(L, push_slot(L, index, REALM_NAME));
    lua_pushfstring(L, "realm '%s' ran past its time limit of %f ms", name, realm->limit_ms);
    make_stop(L, rt, "TimeoutError");
    lua_setiuservalue(L, index, REALM_OVERRUN);
    lua_copy(L, index, -1);
    set_root(L, rt, ROOT_OVERRUN);
    rt->watchdog.overrun = realm;
  }
  descend(L, REALM_OVERRUN);
}

/* [-0, +0, -] Whether the nearest C function on the stack is `xpcall`. */
static bool is_under_xpcall(lua_State *L, const Runtime *rt) {
  enum { MAX_LEVELS = 200 };
  lua_Debug frame;
  lua_CFunction function = NULL;
  for (int level = 0; !function && level < MAX_LEVELS && lua_getstack(L, level, &frame); level++) {
    lua_getinfo(L, "f", &frame);
    function = lua_tocfunction(L, -1);
    lua_pop(L, 1);
  }
  return function != NULL && function == rt->xpcall;
}

static void look_up(lua_State *L, lua_Debug *frame) {
  Runtime *rt = runtime_find(L);
  bool is_terminating = watchdog_is_terminating(rt);
  bool must_stop = is_terminating || charge_realm(rt);
  lua_sethook(L, look_up, LUA_MASKCOUNT, must_stop ? 1 : INSTRUCTIONS_PER_LOOK);
  if (!must_stop) return;
  /* The library's own Lua is left to finish, since other realms may share what it is changing. */
  reserve_stack(L, 0);
  lua_getinfo(L, "f", frame);
  if (is_own_function(L, rt, lua_gettop(L))) return;
  if (is_terminating)
    watchdog_push_termination(L, rt);
  else
    push_overrun(L, rt);
  /* A message handler would run with hooks off, and could spin. Lua calls none for this error. */
  if (is_under_xpcall(L, rt)) lua_pushliteral(L, "not enough memory");
  lua_error(L);
}

/* [-0, +0, -] Has a thread look up from its work now and then. */
static void arm(lua_State *thread, Runtime *rt) {
  Watchdog *dog = &rt->watchdog;
  if (lua_gethook(thread) != look_up) {
    dog->displaced_hook = lua_gethook(thread);
    dog->displaced_mask = lua_gethookmask(thread);
    dog->displaced_count = lua_gethookcount(thread);
  }
  bool is_overdue = dog->realm != NULL && dog->realm->used_ms > dog->realm->limit_ms;
  lua_sethook(thread, look_up, LUA_MASKCOUNT, is_overdue ? 1 : INSTRUCTIONS_PER_LOOK);
}

void watchdog_obey(Runtime *rt, atomic_bool *request) {
  rt->watchdog.request = request;
  rt->features |= FEATURE_WATCHED;
  arm(rt->main_thread, rt);
}

void watchdog_follow_context(lua_State *L, Runtime *rt) {
  Watchdog *dog = &rt->watchdog;
  Realm *realm = context_realm(rt, rt->context);
  if (realm->limit_ms == 0) realm = NULL;
  if (realm == dog->realm) return;
  charge_realm(rt);
  dog->realm = realm;
  if (realm != NULL) {
    if (realm->period != dog->period || (rt->depth == 0 && rt->active == NULL)) realm->used_ms = 0;
    realm->period = dog->period;
    dog->since = rt->host->clock();
    arm(L, rt);
  } else if (dog->request == NULL && lua_gethook(L) == look_up) {
    lua_sethook(L, dog->displaced_hook, dog->displaced_mask, dog->displaced_count);
  }
}

/* [-0, +0, m] An async call whose job is dropped could never end, so it is rejected. */
static void reject_if_resuming(lua_State *L, Runtime *rt, Index job, Index failure) {
  const Node *node = node_at(L, job);
  if (node == NULL || node->role != ROLE_RESUME_FOR) return;
  Index call = push_slot(L, job, SLOT_TARGET);
  if (node_at(L, call)->origin == ORIGIN_GENERATOR) return;
  call_abandon(L, call);
  lua_pushvalue(L, failure);
  promise_settle(L, rt, call, OUTCOME_REJECTED);
}

/* [-0, +0, m] The queue may be shared, so each of the realm's jobs becomes a blank in its place. */
static void drop_jobs(lua_State *L, Runtime *rt, Index realm, Index failure) {
  Index queue = push_slot(L, realm, REALM_QUEUE);
  Index job = queue + 2;
  const Ring *ring = &((Queue *)lua_touserdata(L, queue))->ring;
  for (uint32_t offset = 0; offset < ring->size; offset++, lua_settop(L, queue)) {
    int type = lua_rawgeti(L, push_slot(L, queue, QUEUE_RING), ring_key(ring, offset));
    if (type != LUA_TFUNCTION && type != LUA_TUSERDATA) continue;
    if (job_push_realm(L, rt, job) != lua_touserdata(L, realm)) continue;
    lua_pushinteger(L, 1);
    lua_rawseti(L, queue + 1, ring_key(ring, offset));
    if (rt->features & FEATURE_OBSERVED) observe_skipped(L, rt, queue, job);
    reject_if_resuming(L, rt, job, failure);
  }
  lua_pop(L, 1);
}

/* [-0, +0, m] The promises that the error on top has rejected on its way need no report. */
static void note_reported(lua_State *L, Runtime *rt) {
  push_root(L, rt, ROOT_STOPS);
  lua_pushvalue(L, -2);
  lua_pushboolean(L, true);
  lua_rawset(L, -3);
  lua_pop(L, 1);
}

void watchdog_recover(lua_State *L, Runtime *rt) {
  watchdog_push_termination(L, rt);
  note_reported(L, rt);
  lua_pushboolean(L, false);
  set_root(L, rt, ROOT_TERMINATION);
  atomic_store(rt->watchdog.request, false);
  rt->watchdog.checks_passed = 0;
  rt->host->drop_ticks(L, rt, NULL);
  push_root(L, rt, ROOT_DEFAULT_QUEUE);
  do {
    queue_terminate(L, rt, lua_gettop(L));
    lua_pop(L, 1);
  } while (queue_take_ready(L, rt));
  lua_pop(L, 1);
}

void watchdog_take_overrun(lua_State *L, Runtime *rt) {
  reserve_stack(L, 0);
  push_root(L, rt, ROOT_OVERRUN);
  Index index = lua_gettop(L);
  Realm *realm = lua_touserdata(L, index);
  lua_getiuservalue(L, index, REALM_OVERRUN);
  note_reported(L, rt);
  failure_wrap(L);
  lua_pushboolean(L, false);
  set_root(L, rt, ROOT_OVERRUN);
  rt->watchdog.overrun = NULL;
  drop_jobs(L, rt, index, lua_gettop(L));
  rt->host->drop_ticks(L, rt, realm);
  charge_realm(rt);
  realm->used_ms = 0;
  lua_replace(L, index);
  lua_settop(L, index);
}

void watchdog_raise_if_terminated(lua_State *L, Runtime *rt) {
  if (!watchdog_is_terminating(rt)) return;
  reserve_stack(L, 0);
  watchdog_push_termination(L, rt);
  lua_error(L);
}

/* The hook can say which line was running, so it gets the first chance. */
void watchdog_check_between_jobs(lua_State *L, Runtime *rt) {
  if (!watchdog_is_terminating(rt)) return;
  push_root(L, rt, ROOT_TERMINATION);
  bool is_unwinding = lua_toboolean(L, -1);
  lua_pop(L, 1);
  if (is_unwinding || ++rt->watchdog.checks_passed > 4 * INSTRUCTIONS_PER_LOOK) {
    watchdog_raise_if_terminated(L, rt);
  }
}

bool watchdog_report(lua_State *L, Runtime *rt) {
  watchdog_check_between_jobs(L, rt);
  if (rt->watchdog.overrun == NULL) return false;
  watchdog_take_overrun(L, rt);
  report_uncaught(L, rt);
  return true;
}
