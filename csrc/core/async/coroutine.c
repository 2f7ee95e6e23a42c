#include "coroutine.h"

#include <lualib.h>
#include <string.h>

#include "../base/errors.h"
#include "../base/shared_tables.h"
#include "../base/stack_walk.h"
#include "../failure/failure.h"
#include "resumption.h"
#include "scope.h"

/* This many results fit in the room that a C function starts with. */
#define FEW_RESULTS (LUA_MINSTACK / 2)

/* While a coroutine runs, its resumer's stack is the beginning of a relay frame. */
enum { COROUTINE = RELAY_COROUTINE, RESUMERS_CONTEXT };

typedef enum Status { STATUS_RUNNING, STATUS_SUSPENDED, STATUS_NORMAL, STATUS_DEAD } Status;

/* Closing differs between Lua's releases, so it is left to Lua's own function. */
void coroutines_open(lua_State *L, Runtime *rt) {
  new_root_table(L, rt, ROOT_OWN_LOCALS, "k");
  new_root_table(L, rt, ROOT_OWN_REALMS, "k");
  luaopen_coroutine(L);
  lua_getfield(L, -1, "close");
  edit_async_state(rt)->close_coroutine = lua_tocfunction(L, -1);
  lua_pop(L, 2);
}

/* [-0, +0, m] Whether a thread that has yielded did so for the runtime, which alone resumes it. */
static bool is_held(lua_State *L, const Runtime *rt, lua_State *thread) {
  lua_Debug frame;
  if (lua_gettop(thread) == 0 || !lua_getstack(thread, 0, &frame)) return false;
  if (has_own_mark(thread, -1)) return true;
  if (!lua_checkstack(thread, 2)) luaL_error(L, MEMORY_ERROR);
  lua_getinfo(thread, "f", &frame);
  bool is_ours = is_runtime_function(thread, rt, lua_gettop(thread));
  lua_pop(thread, 1);
  return is_ours;
}

/* [-0, +0, m] */
static Status find_status(lua_State *L, const Runtime *rt, lua_State *coroutine) {
  lua_Debug frame;
  if (coroutine == L) return STATUS_RUNNING;
  if (lua_status(coroutine) == LUA_YIELD)
    return is_held(L, rt, coroutine) ? STATUS_NORMAL : STATUS_SUSPENDED;
  if (lua_status(coroutine) != LUA_OK) return STATUS_DEAD;
  if (lua_getstack(coroutine, 0, &frame)) return STATUS_NORMAL;
  return lua_gettop(coroutine) > 0 ? STATUS_SUSPENDED : STATUS_DEAD;
}

const char *coroutine_status(lua_State *L, const Runtime *rt, lua_State *coroutine) {
  static const char *const NAMES[] = {"running", "suspended", "normal", "dead"};
  return NAMES[find_status(L, rt, coroutine)];
}

static bool has_failed(lua_State *coroutine) {
  return lua_status(coroutine) != LUA_OK && lua_status(coroutine) != LUA_YIELD;
}

/*
 * A coroutine has its resumer's AsyncLocal values. But one that yields inside `AsyncLocal:run`
 * keeps its own for next time, as a generator does, and must not leave them to its resumer.
 */

/* [-0, +0, m] */
static void enter_own_locals(lua_State *L, Runtime *rt) {
  Index table = lua_gettop(L) + 1;
  push_root(L, rt, ROOT_OWN_LOCALS);
  lua_pushvalue(L, COROUTINE);
  if (lua_rawget(L, table) != LUA_TNIL) {
    replace_with_user_value(L, CONTEXT_LOCALS);
    context_change(L, rt, CONTEXT_LOCALS);
    set_remove(L, COROUTINE);
  }
  lua_settop(L, table - 1);
}

/* [-0, +0, m] */
static void leave_own_locals(lua_State *L, Runtime *rt) {
  if (current_context(rt) == lua_touserdata(L, RESUMERS_CONTEXT)) return;
  reserve_stack(L, 0);
  Index own = lua_gettop(L) + 1;
  context_push(L, rt);
  context_restore_part(L, rt, RESUMERS_CONTEXT, CONTEXT_LOCALS);
  lua_getiuservalue(L, own, CONTEXT_LOCALS);
  context_push_part(L, rt, CONTEXT_LOCALS);
  if (!lua_rawequal(L, -1, -2) && lua_status(lua_tothread(L, COROUTINE)) == LUA_YIELD) {
    lua_pushvalue(L, COROUTINE);
    lua_pushvalue(L, own);
    set_in_root_table(L, rt, ROOT_OWN_LOCALS);
    edit_async_state(rt)->has_own_locals = true;
  }
  lua_settop(L, own - 1);
}

/* In the same way, one that yields inside a bound function keeps that function's realm. */

/* [-0, +0, m] Returns false if that realm has closed. Its time is counted anew, as for a call. */
static bool enter_own_realm(lua_State *L, Runtime *rt) {
  Index table = lua_gettop(L) + 1;
  reserve_stack(L, 0);
  push_root(L, rt, ROOT_OWN_REALMS);
  lua_pushvalue(L, COROUTINE);
  lua_rawget(L, table);
  Realm *realm = lua_touserdata(L, -1);
  if (realm != NULL) {
    if (realm != current_context(rt)->realm) realm->used_ms = 0;
    context_change(L, rt, CONTEXT_REALM);
    set_remove(L, COROUTINE);
  }
  lua_settop(L, table - 1);
  return realm == NULL || !realm->is_closed;
}

/* [-0, +0, m] */
static void leave_own_context(lua_State *L, Runtime *rt) {
  if (current_context(rt)->realm != ((Context *)lua_touserdata(L, RESUMERS_CONTEXT))->realm) {
    reserve_stack(L, 0);
    lua_pushvalue(L, COROUTINE);
    if (lua_status(lua_tothread(L, COROUTINE)) == LUA_YIELD)
      context_push_part(L, rt, CONTEXT_REALM);
    else
      lua_pushnil(L);
    context_restore_part(L, rt, RESUMERS_CONTEXT, CONTEXT_REALM);
    set_in_root_table(L, rt, ROOT_OWN_REALMS);
    edit_async_state(rt)->has_own_locals = true;
  }
  leave_own_locals(L, rt);
}

/*
 * [-0, +(1|2), -] Pushes what `close` returns, and gives the count. Lua's function runs in this
 * frame, since a `lua_call` would count against the limit on nested C calls.
 */
static int close_stopped(lua_State *L, Runtime *rt) {
  Resumption resumption;
  resumption_begin(rt, &resumption, L, lua_tothread(L, COROUTINE), BY_CLOSE);
  int count = async_state(rt)->close_coroutine(L);
  resumption_end(rt, &resumption);
  return count;
}

int coroutine_close(lua_State *L, Runtime *rt, lua_State *coroutine) {
  Status status = find_status(L, rt, coroutine);
  if (status == STATUS_RUNNING) return async_state(rt)->close_coroutine(L);
  if (status == STATUS_NORMAL) return luaL_error(L, "cannot close a normal coroutine");
  lua_settop(L, COROUTINE);
  context_push(L, rt);
  if (async_state(rt)->has_own_locals) enter_own_realm(L, rt);
  int count = close_stopped(L, rt);
  leave_own_context(L, rt);
  return count;
}

/* The stack of a resume that has failed. The failure is nil if no frames were recorded. */
enum { RECORDED = RESUMERS_CONTEXT + 1, RAISED_REASON };

/*
 * [-0, +0, -] Whether `wrap` puts a position before the error on top. Lua knows its memory error by
 * the text, and the runtime knows a cancellation in the same way, so those two must not change.
 */
static bool takes_position(lua_State *L, const Runtime *rt) {
  Index reason = lua_gettop(L);
  if (lua_type(L, reason) != LUA_TSTRING) return false;
  size_t size = 0;
  const char *text = lua_tolstring(L, reason, &size);
  if (size == strlen(MEMORY_ERROR) && strcmp(text, MEMORY_ERROR) == 0) return false;
  context_push(L, rt);
  bool is_cancellation = context_cancellation(L) && failure_has_reason(L, reason + 1, reason);
  lua_settop(L, reason);
  return !is_cancellation;
}

/* The rest of a wrapped function that has failed. A `__close` may replace the reason. */
static int raise_from_wrapped(lua_State *L, Runtime *rt) {
  bool is_recorded = !lua_isnil(L, RECORDED);
  if (has_failed(lua_tothread(L, COROUTINE))) close_stopped(L, rt);
  is_recorded = is_recorded && lua_rawequal(L, RAISED_REASON, -1);
  leave_own_context(L, rt);
  if (takes_position(L, rt)) {
    luaL_where(L, 1);
    lua_insert(L, -2);
    lua_concat(L, 2);
    if (is_recorded) failure_reword(L, RECORDED);
  }
  return lua_error(L);
}

/* The rest of a resume that has failed. */
static int end_with_error(lua_State *L, Runtime *rt, ResumptionKind kind) {
  if (kind == BY_WRAP) return raise_from_wrapped(L, rt);
  leave_own_context(L, rt);
  lua_pushboolean(L, false);
  lua_replace(L, RECORDED);
  return 2;
}

/* The same, where the coroutine itself has not failed. */
static int refuse_to_resume(lua_State *L, Runtime *rt, ResumptionKind kind, const char *message) {
  lua_settop(L, RESUMERS_CONTEXT);
  lua_pushnil(L);
  lua_pushstring(L, message);
  return end_with_error(L, rt, kind);
}

/* The same, for a coroutine in a bound function of a realm that has closed. It is closed too. */
static int refuse_closed_realm(lua_State *L, Runtime *rt, ResumptionKind kind) {
  close_stopped(L, rt);
  lua_settop(L, RESUMERS_CONTEXT);
  lua_pushnil(L);
  push_closed_realm_error(L, rt);
  return end_with_error(L, rt, kind);
}

/* Its arguments are the runtime, a coroutine that has failed, and the reason. */
static int record_frames(lua_State *L) {
  Runtime *rt = lua_touserdata(L, 1);
  failure_of_coroutine(L, rt, 2);
  remember_failure(L, rt, lua_gettop(L));
  return 1;
}

/* The rest of a resume whose error is on the coroutine. That matters more than its frames do. */
COLD static int take_error(lua_State *L, Runtime *rt, lua_State *coroutine, ResumptionKind kind) {
  lua_pushnil(L);
  lua_xmove(coroutine, L, 1);
  /* A relay may have failed before the await could take its interruption. */
  Activation *active = running_call(L, rt);
  if (active != NULL && active->state == CALL_INTERRUPTED) active->state = CALL_RUNNING;
  if (has_failed(coroutine)) {
    lua_pushcfunction(L, record_frames);
    lua_pushlightuserdata(L, rt);
    lua_pushvalue(L, COROUTINE);
    lua_pushvalue(L, RAISED_REASON);
    if (lua_pcall(L, 3, 1, 0) == LUA_OK) lua_replace(L, RECORDED);
    lua_settop(L, RAISED_REASON);
  }
  return end_with_error(L, rt, kind);
}

static int go_on_with_resume(lua_State *L, int status, lua_KContext runtime);
static int go_on_with_wrapped(lua_State *L, int status, lua_KContext runtime);

/* Yields the values above a relay frame. */
static int yield_relay(lua_State *L, Runtime *rt, ResumptionKind kind) {
  return lua_yieldk(L, lua_gettop(L) - RELAY_MARK, (lua_KContext)rt,
                    kind == BY_WRAP ? go_on_with_wrapped : go_on_with_resume);
}

/* The rest of a resume whose coroutine has yielded `count` values in order to suspend the call. */
static int relay(lua_State *L, Runtime *rt, lua_State *coroutine, ResumptionKind kind, int count) {
  /* A generator will go on in the context of its next request, unless it has one of its own. */
  if (async_state(rt)->active->state == CALL_YIELDED &&
      current_context(rt) == lua_touserdata(L, RESUMERS_CONTEXT)) {
    lua_settop(L, COROUTINE);
    lua_pushnil(L);
  }
  push_own_mark(L);
  lua_xmove(coroutine, L, count);
  return yield_relay(L, rt, kind);
}

/* The rest of a resume, once the coroutine has its `count` arguments. May yield. */
HOT int run_coroutine(lua_State *L, Runtime *rt, lua_State *coroutine, ResumptionKind kind,
                      int count, const Context *resumers_context) {
  Resumption resumption;
  resumption_begin(rt, &resumption, L, coroutine, kind);
  int status = lua_resume(coroutine, L, count, &count);
  const Activation *active = running_call(coroutine, rt);
  resumption_end(rt, &resumption);
  if (UNLIKELY(status != LUA_OK && status != LUA_YIELD)) return take_error(L, rt, coroutine, kind);
  if (UNLIKELY(active != NULL && active->state != CALL_RUNNING))
    return relay(L, rt, coroutine, kind, count);
  if (UNLIKELY(count > FEW_RESULTS) && !lua_checkstack(L, count + 1)) {
    lua_pop(coroutine, count);
    return refuse_to_resume(L, rt, kind, "too many results to resume");
  }
  if (kind == BY_RESUME) lua_pushboolean(L, true);
  lua_xmove(coroutine, L, count);
  if (UNLIKELY(current_context(rt) != resumers_context)) leave_own_context(L, rt);
  return kind == BY_RESUME ? count + 1 : count;
}

/*
 * The rest of a relay that has been resumed. Lua's own library can do that too, and then it goes
 * back to sleep. That library may also have closed the coroutine.
 */
static int end_relay(lua_State *L, lua_KContext runtime, ResumptionKind kind) {
  Runtime *rt = (Runtime *)runtime; /* NOLINT(performance-no-int-to-ptr) */
  Activation *active = running_call(L, rt);
  if (active == NULL) {
    lua_settop(L, RELAY_MARK);
    return yield_relay(L, rt, kind);
  }
  lua_State *coroutine = lua_tothread(L, COROUTINE);
  if (lua_isnil(L, RESUMERS_CONTEXT)) {
    context_push(L, rt);
    lua_replace(L, RESUMERS_CONTEXT);
  }
  if (lua_status(coroutine) != LUA_YIELD) {
    active->state = CALL_RUNNING;
    return refuse_to_resume(L, rt, kind, "cannot resume dead coroutine");
  }
  int count = lua_gettop(L) - RELAY_MARK;
  lua_xmove(L, coroutine, count);
  lua_settop(L, RESUMERS_CONTEXT);
  active->thread = coroutine;
  return run_coroutine(L, rt, coroutine, kind, count, lua_touserdata(L, RESUMERS_CONTEXT));
}

static int go_on_with_resume(lua_State *L, int status, lua_KContext runtime) {
  (void)status;
  return end_relay(L, runtime, BY_RESUME);
}

static int go_on_with_wrapped(lua_State *L, int status, lua_KContext runtime) {
  (void)status;
  return end_relay(L, runtime, BY_WRAP);
}

/* The rest of any resume. The stack holds the coroutine and its arguments. May yield. */
NOT_INLINED static int resume_with_care(lua_State *L, Runtime *rt, ResumptionKind kind) {
  lua_State *coroutine = lua_tothread(L, COROUTINE);
  int count = lua_gettop(L) - COROUTINE;
  context_push(L, rt);
  lua_insert(L, RESUMERS_CONTEXT);
  if (async_state(rt)->has_own_locals) enter_own_locals(L, rt);
  if (!lua_checkstack(coroutine, count))
    return refuse_to_resume(L, rt, kind, "too many arguments to resume");
  Status status = find_status(L, rt, coroutine);
  if (status == STATUS_DEAD) return refuse_to_resume(L, rt, kind, "cannot resume dead coroutine");
  if (status != STATUS_SUSPENDED)
    return refuse_to_resume(L, rt, kind, "cannot resume non-suspended coroutine");
  if (async_state(rt)->has_own_locals && !enter_own_realm(L, rt))
    return refuse_closed_realm(L, rt, kind);
  lua_xmove(L, coroutine, count);
  return run_coroutine(L, rt, coroutine, kind, count, lua_touserdata(L, RESUMERS_CONTEXT));
}

/* [-0, +0, -] `coroutine.yield` leaves an empty frame, which the runtime never does. */
HOT bool can_resume_directly(const Runtime *rt, lua_State *coroutine, int count) {
  return lua_status(coroutine) == LUA_YIELD && lua_gettop(coroutine) == 0 &&
         !async_state(rt)->has_own_locals && (count == 0 || lua_checkstack(coroutine, count));
}

int coroutine_resume(lua_State *L, Runtime *rt, lua_State *coroutine) {
  int count = lua_gettop(L) - COROUTINE;
  if (UNLIKELY(!can_resume_directly(rt, coroutine, count)))
    return resume_with_care(L, rt, BY_RESUME);
  if (count > 0) lua_xmove(L, coroutine, count);
  context_push(L, rt);
  return run_coroutine(L, rt, coroutine, BY_RESUME, count, current_context(rt));
}

int coroutine_call_wrapped(lua_State *L) {
  Runtime *rt = runtime_if_alone();
  if (rt == NULL) rt = lua_touserdata(L, lua_upvalueindex(2));
  lua_State *coroutine = lua_tothread(L, lua_upvalueindex(1));
  int count = lua_gettop(L);
  if (UNLIKELY(!can_resume_directly(rt, coroutine, count))) {
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_insert(L, COROUTINE);
    return resume_with_care(L, rt, BY_WRAP);
  }
  if (count > 0) lua_xmove(L, coroutine, count);
  lua_pushvalue(L, lua_upvalueindex(1));
  context_push(L, rt);
  return run_coroutine(L, rt, coroutine, BY_WRAP, count, current_context(rt));
}
