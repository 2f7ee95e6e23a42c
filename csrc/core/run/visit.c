#include "visit.h"

#include "../async/activation.h"
#include "../async/plain_resume.h"
#include "../base/errors.h"
#include "../context/ownership.h"
#include "../failure/failure.h"
#include "../realm/watchdog.h"
#include "realm_call.h"

/* The frame of a visit. The callable and its arguments follow, and then what it has given. */
enum {
  VISIT_REALM = 1,
  VISIT_CALLER, /* a context */
  VISIT_GUEST,  /* the realm, or the guest that it has displaced */
  VISIT_USED_MS,
  VISIT_PERIOD,
  VISIT_CATCHER,
  VISIT_ENTRY
};

/* What a visit's end needs to know of its beginning. */
enum { VISIT_IS_AT_TOP = 1, VISIT_FOLLOWS_OVERRUN = 2 };

static Realm *visited_realm(lua_State *L) {
  return lua_touserdata(L, VISIT_REALM);
}

/* [-0, +6, m] Makes the frame, on a stack of a realm, a callable and its arguments. */
static lua_KContext prepare_visit(lua_State *L, const Runtime *rt) {
  const Realm *realm = visited_realm(L);
  reserve_stack(L, 0);
  context_push(L, rt);
  lua_pushvalue(L, VISIT_REALM);
  lua_pushnumber(L, realm->used_ms);
  lua_pushinteger(L, (lua_Integer)realm->period);
  push_root(L, rt, ROOT_CATCHER);
  lua_pushcfunction(L, rt->realm_entry);
  lua_rotate(L, VISIT_CALLER, VISIT_ENTRY - VISIT_REALM);
  return (rt->depth == 0 && async_state(rt)->active == NULL ? VISIT_IS_AT_TOP : 0) |
         (realm_state(rt)->watchdog.overrun == realm ? VISIT_FOLLOWS_OVERRUN : 0);
}

static void begin_visit(Realm *realm, lua_KContext flags) {
  realm->used_ms = 0;
  realm->visits++;
  if (flags & VISIT_IS_AT_TOP) realm->top_level_visits++;
}

/* An observer runs in the middle of the runtime's own step, so its stop waits for the job's end. */
static bool may_take_stop(const Runtime *rt, lua_KContext flags) {
  return !(flags & VISIT_FOLLOWS_OVERRUN) && !failure_state(rt)->in_observer && !rt->closed;
}

/* The rest of a visit. The realm may be further down the stack too, where its time goes on. */
static int end_visit(lua_State *L, int status, lua_KContext flags) {
  Runtime *rt = upvalue_runtime(L);
  Realm *realm = visited_realm(L);
  bool ok = status == LUA_OK || status == LUA_YIELD;
  realm->visits--;
  if (flags & VISIT_IS_AT_TOP) realm->top_level_visits--;
  /* The caller's realm comes back even if the stack is full. */
  if (!lua_checkstack(L, HELPER_SLOTS)) {
    lua_settop(L, VISIT_CATCHER);
    lua_pushliteral(L, "too many results");
    ok = false;
  }
  context_restore_part(L, rt, VISIT_CALLER, CONTEXT_REALM);
  if (!ok) failure_from_error(L, rt);
  if (UNLIKELY(rt->features & FEATURE_STOPPING) && may_take_stop(rt, flags) &&
      realm_take_stop(L, rt, VISIT_REALM))
    ok = false;
  realm->used_ms = lua_tonumber(L, VISIT_USED_MS);
  realm->period = (uint64_t)lua_tointeger(L, VISIT_PERIOD);
  return ok ? lua_gettop(L) - VISIT_CATCHER : raise_failure(L, rt, lua_gettop(L));
}

/* The rest of a C function whose stack holds an open realm, a callable and its arguments. */
static int visit_realm(lua_State *L, Runtime *rt) {
  lua_KContext flags = prepare_visit(L, rt);
  Absence absence = watchdog_begin_absence(rt);
  lua_pushvalue(L, VISIT_REALM);
  context_change(L, rt, CONTEXT_REALM);
  begin_visit(visited_realm(L), flags);
  int count = lua_gettop(L) - VISIT_ENTRY;
  int status = lua_pcallk(L, count, LUA_MULTRET, VISIT_CATCHER, flags, end_visit);
  watchdog_end_absence(rt, absence);
  return end_visit(L, status, flags);
}

static int return_above_realm(lua_State *L, int status, lua_KContext unused) {
  (void)status, (void)unused;
  return lua_gettop(L) - VISIT_REALM;
}

/* The same, where the call needs nothing of the realm. */
static int call_in_place(lua_State *L) {
  lua_callk(L, lua_gettop(L) - VISIT_REALM - 1, LUA_MULTRET, 0, return_above_realm);
  return return_above_realm(L, LUA_OK, 0);
}

/* The same, for a realm that is not entered, and may have closed. One result is enough there. */
static int visit_as_guest(lua_State *L, Runtime *rt) {
  Realm *realm = visited_realm(L);
  if (!realm->is_closed && (realm->limit_ms == 0 || realm == current_context(rt)->realm))
    return call_in_place(L);
  lua_KContext flags = prepare_visit(L, rt);
  const Realm *outer_host = watchdog_swap_guest(L, rt, VISIT_GUEST, current_context(rt)->realm);
  begin_visit(realm, flags);
  int count = lua_gettop(L) - VISIT_ENTRY;
  int status = call_without_await(L, rt, count, 1, VISIT_CATCHER, "a realm's clean-up");
  watchdog_swap_guest(L, rt, VISIT_GUEST, outer_host);
  return end_visit(L, status, flags);
}

/* The same, for a function that stops or closes something. */
static int clean_up_in(lua_State *L, Runtime *rt) {
  const Realm *realm = visited_realm(L);
  if (realm->is_closed) return visit_as_guest(L, rt);
  return realm == current_context(rt)->realm ? call_in_place(L) : visit_realm(L, rt);
}

/* [-0, +2, -] Puts a wrapper's realm and callable below its arguments. */
static const Realm *insert_wrapped(lua_State *L) {
  lua_pushvalue(L, lua_upvalueindex(WRAPPER_REALM));
  lua_pushvalue(L, lua_upvalueindex(WRAPPER_CALLABLE));
  lua_rotate(L, VISIT_REALM, 2);
  return visited_realm(L);
}

static int call_clean_up(lua_State *L) {
  insert_wrapped(L);
  return clean_up_in(L, upvalue_runtime(L));
}

/* [-0, +1, m] */
static void push_clean_up_in(lua_State *L, Runtime *rt, Index realm, Index callable) {
  lua_pushvalue(L, callable);
  lua_pushvalue(L, realm);
  wrapper_new(L, rt, call_clean_up);
}

static int call_bound(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  const Realm *realm = insert_wrapped(L);
  if (realm->is_closed && realm_state(rt)->watchdog.guest.realm != realm) {
    push_closed_realm_error(L, rt);
    return lua_error(L);
  }
  if (realm->is_closed || realm == current_context(rt)->realm) return call_in_place(L);
  if (!is_under_plain_resume(L, rt)) return visit_realm(L, rt);
  return call_in_legs(L, rt, visit_push_bound, push_clean_up_in);
}

void visit_push_bound(lua_State *L, Runtime *rt, Index realm, Index callable) {
  lua_pushvalue(L, callable);
  lua_pushvalue(L, realm);
  wrapper_new(L, rt, call_bound);
}

/* [-0, +1, m] */
static void wrap_if_owned(lua_State *L, Runtime *rt, Index callable, lua_CFunction wrapper) {
  lua_pushvalue(L, callable);
  if (!context_state(rt)->has_realms) return;
  lua_pushvalue(L, callable);
  if (realm_of_function(L, rt) != NULL) wrapper_new(L, rt, wrapper);
}

void visit_push_in_own_realm(lua_State *L, Runtime *rt, Index callable) {
  wrap_if_owned(L, rt, callable, call_bound);
}

void visit_push_clean_up(lua_State *L, Runtime *rt, Index callable) {
  wrap_if_owned(L, rt, callable, call_clean_up);
}

int visit_call_timed(lua_State *L, Runtime *rt) {
  if (!context_state(rt)->has_realms) return call_in_place(L);
  lua_pushvalue(L, VISIT_REALM);
  if (realm_of_function(L, rt) == NULL) return call_in_place(L);
  lua_replace(L, VISIT_REALM);
  return visit_as_guest(L, rt);
}
