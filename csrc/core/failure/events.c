#include "events.h"

#include <stdio.h>

#include "../base/errors.h"
#include "../base/ledger.h"
#include "../context/belongings.h"
#include "../context/clock_choice.h"
#include "../context/context.h"
#include "../context/locals.h"
#include "failure.h"
#include "frames.h"
#include "listeners.h"
#include "origin.h"
#include "source.h"

static void refresh_listened(lua_State *L, Runtime *rt) {
  push_root(L, rt, ROOT_LISTENERS);
  edit_failure_state(rt)->listened = 0;
  for (int event = 0; event < EVENT_COUNT; event++) {
    lua_rawgeti(L, -1, event + 1);
    if (!listeners_are_none(L, lua_gettop(L))) edit_failure_state(rt)->listened |= 1U << event;
    lua_pop(L, 1);
  }
  lua_pop(L, 1);
  set_feature(rt, FEATURE_OBSERVED, failure_state(rt)->listened >> EVENT_INIT);
  set_feature(rt, FEATURE_TIMED, events_heard(rt, EVENT_LONG_TASK));
}

void events_open(lua_State *L, Runtime *rt) {
  lua_createtable(L, EVENT_COUNT, 0);
  for (int event = 0; event < EVENT_COUNT; event++) {
    listeners_new(L);
    lua_rawseti(L, -2, event + 1);
  }
  set_root(L, rt, ROOT_LISTENERS);
}

/* [-0, +1, -] */
static Index push_listeners_of(lua_State *L, Runtime *rt, Event event) {
  push_root(L, rt, ROOT_LISTENERS);
  lua_rawgeti(L, -1, event + 1);
  lua_remove(L, -2);
  return lua_gettop(L);
}

/* Upvalue 2 is the list, and 3 the entry. */
static int remove_listener(lua_State *L) {
  listeners_remove(L, lua_upvalueindex(2), lua_upvalueindex(3));
  refresh_listened(L, upvalue_runtime(L));
  return 0;
}

void events_add_to_list(lua_State *L, Runtime *rt, Index listener) {
  Index list = lua_gettop(L);
  Index entry = list + 1;
  Index remover = list + 2;
  listeners_add(L, list, listener);
  refresh_listened(L, rt);
  lua_pushvalue(L, list);
  lua_pushvalue(L, entry);
  push_closure(L, rt, remove_listener, 2);
  realm_own(L, rt, entry, remover, listener);
  lua_replace(L, list);
  lua_settop(L, list);
}

void events_listen(lua_State *L, Runtime *rt, Event event, Index listener) {
  push_listeners_of(L, rt, event);
  events_add_to_list(L, rt, listener);
}

/* [-(n+1), +(results|1), -] On error pushes it, for `failure_from_error`. */
static bool try_callback(lua_State *L, Runtime *rt, int n, int results, const char *what) {
  Index catcher = lua_gettop(L) - n;
  push_root(L, rt, ROOT_CATCHER);
  lua_insert(L, catcher);
  edit_failure_state(rt)->callback_depth++;
  int status = call_without_await(L, rt, n, results, catcher, what);
  edit_failure_state(rt)->callback_depth--;
  lua_remove(L, catcher);
  return status == LUA_OK;
}

bool call_callback(lua_State *L, Runtime *rt, int n, int results, const char *what) {
  if (try_callback(L, rt, n, results, what)) return true;
  failure_from_error(L, rt);
  return false;
}

typedef void (*Reporter)(lua_State *L, Runtime *rt);

/* [-1, +0, e] A listener that a realm's limit has stopped gets no report beside that of the stop.
 */
static void report_unless_stopped(lua_State *L, Runtime *rt, Reporter report) {
  lua_getiuservalue(L, -1, FAILURE_REASON);
  bool was_stopped = is_unreported_stop(L, rt);
  lua_pop(L, was_stopped ? 2 : 1);
  if (!was_stopped) report(L, rt);
}

/* [-(n+1), +0, e] Calls each listener of the list on top with the `n` values below it. */
static void call_each(lua_State *L, Runtime *rt, int n, Reporter report) {
  Index array = lua_gettop(L);
  listeners_to_array(L);
  reserve_stack(L, n);
  for (lua_Integer i = 1; lua_rawgeti(L, array, i) != LUA_TNIL; i++) {
    for (Index argument = array - n; argument < array; argument++) lua_pushvalue(L, argument);
    if (!call_callback(L, rt, n, 0, "a listener")) report_unless_stopped(L, rt, report);
    lua_settop(L, array);
  }
  lua_settop(L, array - n - 1);
}

void events_call_list(lua_State *L, Runtime *rt, int n) {
  call_each(L, rt, n, report_uncaught);
}

/* [-1, +0, e] A hook runs in the middle of the runtime's own steps, where nothing may raise. */
static void report_hook_failure(lua_State *L, Runtime *rt) {
  if (failure_is_heard(L, rt, lua_gettop(L), EVENT_UNCAUGHT_ERROR))
    report_uncaught(L, rt);
  else
    report_suppressed(L, rt);
}

void events_emit(lua_State *L, Runtime *rt, Event event, int n) {
  if (!events_heard(rt, event) || rt->closed) {
    lua_pop(L, n);
    return;
  }
  reserve_stack(L, 0);
  push_listeners_of(L, rt, event);
  call_each(L, rt, n, event >= EVENT_INIT ? report_hook_failure : report_uncaught);
}

void events_emit_facts(lua_State *L, Runtime *rt, Event event, const Realm *owner) {
  Index for_others = lua_gettop(L);
  Index facts = for_others - 1;
  reserve_stack(L, 0);
  Index array = push_listeners_of(L, rt, event);
  listeners_to_array(L);
  for (lua_Integer i = 1; !rt->closed && lua_rawgeti(L, array, i) != LUA_TNIL;
       i++, lua_settop(L, array)) {
    bool may_hear_all = realm_listener_may_hear(L, array + 1, owner, facts);
    lua_newtable(L);
    copy_fields(L, may_hear_all ? facts : for_others);
    if (!call_callback(L, rt, 1, 0, "a listener")) report_unless_stopped(L, rt, report_uncaught);
  }
  lua_settop(L, facts - 1);
}

/* [-0, +0, -] For the listener on top. */
static bool listener_hears(lua_State *L, const Runtime *rt, Index failure) {
  Index listener = lua_gettop(L);
  const Realm *owner = failure_push_context(L, rt, failure)->realm;
  Index reason = push_user_value(L, failure, FAILURE_REASON);
  bool hears = realm_listener_may_hear(L, listener, owner, reason);
  lua_settop(L, listener);
  return hears;
}

bool failure_is_heard(lua_State *L, Runtime *rt, Index failure, Event event) {
  if (!events_heard(rt, event)) return false;
  if (!context_state(rt)->has_realms) return true;
  reserve_stack(L, 0);
  Index array = push_listeners_of(L, rt, event);
  listeners_to_array(L);
  bool is_heard = false;
  for (lua_Integer i = 1; !is_heard && lua_rawgeti(L, array, i) != LUA_TNIL; i++, lua_pop(L, 1))
    is_heard = listener_hears(L, rt, failure);
  lua_settop(L, array - 1);
  return is_heard;
}

/*
 * [-0, +1, m] Pushes the context of a failure's listeners. It has no scope, since the failure's may
 * be cancelled, and would stop them from writing a log. It contains no rejections, or a listener
 * whose work fails would hear of that too, for ever. Nor does it follow a clock that may be paused.
 */
static void push_context_of_listeners(lua_State *L, Runtime *rt, Index failure) {
  push_root(L, rt, ROOT_DEFAULT_CONTEXT);
  failure_push_first_context(L, rt, failure);
  replace_with_user_value(L, CONTEXT_LOCALS);
  context_derive(L, rt, CONTEXT_LOCALS);
  if (context_contains_rejections(L, rt)) context_contain_rejections(L, rt, false);
  context_drop_clock_choice(L, rt);
}

/* [-0, +1, m] Pushes what stderr gets for a suppressed failure. */
static void push_suppressed_text(lua_State *L, Runtime *rt, Index failure) {
  failure_push_report(L, rt, failure, "microtask: suppressed error: ");
}

/* [-1, +0, m] */
static void print_suppressed(lua_State *L, Runtime *rt) {
  push_suppressed_text(L, rt, lua_gettop(L));
  (void)fprintf(stderr, "%s\n", lua_tostring(L, -1));
  lua_pop(L, 2);
}

/* [-1, +0, m] Moves the failure below the realm on top to that realm. */
static void move_to_realm(lua_State *L, Runtime *rt) {
  push_root(L, rt, ROOT_DEFAULT_CONTEXT);
  lua_insert(L, -2);
  context_derive(L, rt, CONTEXT_REALM);
  failure_move(L);
}

/*
 * [-1, +0, e] Reporting a listener's failure to the same listener would never end. So that of an
 * `uncaughtError` or `suppressedError` listener goes to the realm that made the listener's.
 */
static void report_listener_failure(lua_State *L, Runtime *rt, Event event, Index listener) {
  bool is_last_resort = event == EVENT_UNCAUGHT_ERROR || event == EVENT_SUPPRESSED_ERROR;
  realm_push_owner_of_listener(L, rt, listener);
  if (is_last_resort && replace_with_user_value(L, REALM_MAKER) == LUA_TNIL) {
    lua_pop(L, 1);
    if (event == EVENT_UNCAUGHT_ERROR)
      raise_uncaught(L, rt, lua_gettop(L), "error in an uncaughtError listener: ");
    print_suppressed(L, rt);
    return;
  }
  move_to_realm(L, rt);
  report_unless_stopped(L, rt,
                        event == EVENT_SUPPRESSED_ERROR ? report_suppressed : report_uncaught);
}

/* [-(n+1), +(0|1), m] `call_callback` for a listener, in the given context. */
static bool call_listener_in(lua_State *L, Runtime *rt, Index context, int n) {
  Index outer = lua_gettop(L) - n;
  context_push(L, rt);
  lua_insert(L, outer);
  lua_pushvalue(L, context);
  context_enter(L, rt);
  bool ok = try_callback(L, rt, n, 0, "a listener");
  lua_rotate(L, outer, -1);
  context_enter(L, rt);
  if (!ok) failure_from_error(L, rt);
  return ok;
}

void events_emit_failure(lua_State *L, Runtime *rt, Event event, Index failure, int n) {
  Index first = lua_gettop(L) - n + 1;
  Index context = first + n;
  Index array = context + 1;
  Index listener = context + 2;
  reserve_stack(L, n);
  push_context_of_listeners(L, rt, failure);
  push_listeners_of(L, rt, event);
  listeners_to_array(L);
  for (lua_Integer i = 1; !rt->closed && lua_rawgeti(L, array, i) != LUA_TNIL;
       i++, lua_settop(L, array)) {
    if (!listener_hears(L, rt, failure)) continue;
    lua_pushvalue(L, listener);
    for (Index argument = first; argument < context; argument++) lua_pushvalue(L, argument);
    if (!call_listener_in(L, rt, context, n)) report_listener_failure(L, rt, event, listener);
  }
  lua_settop(L, first - 1);
}

int raise_uncaught(lua_State *L, Runtime *rt, Index failure, const char *preface) {
  failure_push_report(L, rt, failure, preface);
  make_error(L, rt, "UncaughtError");
  lua_getiuservalue(L, failure, FAILURE_REASON);
  lua_setfield(L, -2, "reason");
  return lua_error(L);
}

void report_uncaught(lua_State *L, Runtime *rt) {
  Index failure = lua_gettop(L);
  observe_failure(L, rt, failure, EVENT_UNCAUGHT_ERROR);
  if (!failure_is_heard(L, rt, failure, EVENT_UNCAUGHT_ERROR)) raise_uncaught(L, rt, failure, "");
  reserve_stack(L, 0);
  lua_getiuservalue(L, failure, FAILURE_REASON);
  failure_push_context(L, rt, failure);
  replace_with_user_value(L, CONTEXT_REALM);
  failure_push_report(L, rt, failure, "");
  events_emit_failure(L, rt, EVENT_UNCAUGHT_ERROR, failure, 3);
  lua_pop(L, 1);
}

/* [-0, +0, -] Marks the chain that the failure belongs to, and says whether it was unmarked. */
static bool mark_suppressed(lua_State *L, Index failure) {
  lua_pushvalue(L, failure);
  Failure *first = lua_touserdata(L, -1);
  while (replace_with_user_value(L, FAILURE_CAUSE) == LUA_TUSERDATA) first = lua_touserdata(L, -1);
  lua_pop(L, 1);
  bool is_new = !first->was_suppressed;
  first->was_suppressed = true;
  return is_new;
}

void report_suppressed(lua_State *L, Runtime *rt) {
  Index failure = lua_gettop(L);
  reserve_stack(L, 0);
  if (mark_suppressed(L, failure)) {
    observe_failure(L, rt, failure, EVENT_SUPPRESSED_ERROR);
    if (failure_is_heard(L, rt, failure, EVENT_SUPPRESSED_ERROR)) {
      lua_getiuservalue(L, failure, FAILURE_REASON);
      push_suppressed_text(L, rt, failure);
      events_emit_failure(L, rt, EVENT_SUPPRESSED_ERROR, failure, 2);
    } else {
      print_suppressed(L, rt);
    }
  }
  lua_settop(L, failure - 1);
}

static int emit_protected(lua_State *L) {
  Runtime *rt = lua_touserdata(L, 1);
  events_emit(L, rt, (Event)lua_tointeger(L, 2), lua_gettop(L) - 2);
  return 0;
}

/* The runtime is in the middle of a step, which even a failed report must not cut. */
void observe_event(lua_State *L, Runtime *rt, Event event, int n) {
  Index top = lua_gettop(L) - n;
  if (!failure_state(rt)->in_observer && events_heard(rt, event) && lua_checkstack(L, 3)) {
    lua_pushcfunction(L, emit_protected);
    lua_pushlightuserdata(L, rt);
    lua_pushinteger(L, event);
    lua_rotate(L, top + 1, 3);
    edit_failure_state(rt)->in_observer = true;
    /* What the tracer keeps is no realm's memory. */
    bool is_traced = events_heard(rt, EVENT_STEP);
    AccountId payer = is_traced ? ledger_suspend(rt) : 0;
    lua_pcall(L, n + 2, 0, 0);
    if (is_traced) ledger_resume(rt, payer);
    edit_failure_state(rt)->in_observer = false;
  }
  lua_settop(L, top);
}

bool observe_wants_steps(const Runtime *rt) {
  return !failure_state(rt)->in_observer && events_heard(rt, EVENT_STEP);
}

void observe_step(lua_State *L, Runtime *rt, const char *step, int n) {
  lua_pushstring(L, step);
  lua_insert(L, -(n + 1));
  observe_event(L, rt, EVENT_STEP, n + 1);
}

void observe_subject(lua_State *L, Runtime *rt, const char *step, Index subject) {
  if (!observe_wants_steps(rt)) return;
  reserve_stack(L, 0);
  lua_pushvalue(L, subject);
  observe_step(L, rt, step, 1);
}

void observe_wait(lua_State *L, Runtime *rt, Index promise, const char *what, Index detail) {
  if (!observe_wants_steps(rt)) return;
  reserve_stack(L, 0);
  lua_pushstring(L, what);
  lua_pushvalue(L, promise);
  if (detail != 0) lua_pushvalue(L, detail);
  observe_step(L, rt, "waits", detail != 0 ? 3 : 2);
}

void observe_job(lua_State *L, Runtime *rt, const char *step, Index queue, Index job) {
  if (!observe_wants_steps(rt)) return;
  reserve_stack(L, 0);
  lua_pushvalue(L, job);
  lua_pushvalue(L, queue);
  observe_step(L, rt, step, 2);
}

/* [-0, +0, m] The tracer hears of promises as steps, so that it does not count as a hook. */
static void observe_promise(lua_State *L, Runtime *rt, const char *change, Index promise,
                            Index parent) {
  if (!observe_wants_steps(rt)) return;
  lua_pushstring(L, change);
  lua_pushvalue(L, promise);
  if (parent != 0) lua_pushvalue(L, parent);
  observe_step(L, rt, "promise", parent != 0 ? 3 : 2);
}

bool observe_has_hooks(const Runtime *rt) {
  return (failure_state(rt)->listened & ~(1U << EVENT_STEP)) >> EVENT_INIT;
}

void observe_init(lua_State *L, Runtime *rt, Index promise, Index parent) {
  reserve_stack(L, 0);
  observe_promise(L, rt, "made", promise, parent);
  lua_pushvalue(L, promise);
  if (parent != 0)
    lua_pushvalue(L, parent);
  else
    lua_pushnil(L);
  observe_event(L, rt, EVENT_INIT, 2);
}

void observe_settled(lua_State *L, Runtime *rt, Index promise) {
  reserve_stack(L, 0);
  observe_promise(L, rt, "settled", promise, 0);
  lua_pushvalue(L, promise);
  observe_event(L, rt, EVENT_SETTLED, 1);
}

void observe_failure(lua_State *L, Runtime *rt, Index failure, Event event) {
  if (!observe_wants_steps(rt)) return;
  reserve_stack(L, 0);
  lua_pushstring(L, event == EVENT_UNCAUGHT_ERROR     ? "uncaught error"
                    : event == EVENT_SUPPRESSED_ERROR ? "suppressed error"
                                                      : "unhandled rejection");
  mark_chunk_names(rt, true);
  size_t message_length = failure_push_report(L, rt, failure, "");
  mark_chunk_names(rt, false);
  lua_pushboolean(L, failure_is_heard(L, rt, failure, event));
  failure_push_chain(L, failure);
  lua_pushinteger(L, (lua_Integer)message_length);
  observe_step(L, rt, "failed", 5);
}
