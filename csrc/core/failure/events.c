#include "events.h"

#include <stdio.h>

#include "../base/errors.h"
#include "../context/belongings.h"
#include "../context/context.h"
#include "failure.h"
#include "frames.h"
#include "listeners.h"
#include "observe.h"

static void refresh_listened(lua_State *L, Runtime *rt) {
  push_root(L, rt, ROOT_LISTENERS);
  rt->listened = 0;
  for (int event = 0; event < EVENT_COUNT; event++) {
    lua_rawgeti(L, -1, event + 1);
    if (!listeners_are_none(L, lua_gettop(L))) rt->listened |= 1U << event;
    lua_pop(L, 1);
  }
  lua_pop(L, 1);
  set_feature(rt, FEATURE_OBSERVED, rt->listened >> EVENT_INIT);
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

bool call_callback(lua_State *L, Runtime *rt, int n, int results, const char *what) {
  Index catcher = lua_gettop(L) - n;
  push_root(L, rt, ROOT_CATCHER);
  lua_insert(L, catcher);
  const char *outer = rt->await_blocker;
  rt->await_blocker = what;
  rt->callback_depth++;
  int status = lua_pcall(L, n, results, catcher);
  rt->callback_depth--;
  rt->await_blocker = outer;
  lua_remove(L, catcher);
  if (status != LUA_OK) failure_from_error(L, rt);
  return status == LUA_OK;
}

typedef void (*Reporter)(lua_State *L, Runtime *rt);

/* [-(n+1), +0, e] Calls each listener of the list on top with the `n` values below it. */
static void call_each(lua_State *L, Runtime *rt, int n, Reporter report) {
  Index array = lua_gettop(L);
  listeners_to_array(L);
  reserve_stack(L, n);
  for (lua_Integer i = 1; lua_rawgeti(L, array, i) != LUA_TNIL; i++) {
    for (Index argument = array - n; argument < array; argument++) lua_pushvalue(L, argument);
    if (!call_callback(L, rt, n, 0, "a listener")) report(L, rt);
    lua_settop(L, array);
  }
  lua_settop(L, array - n - 1);
}

void events_call_list(lua_State *L, Runtime *rt, int n) {
  call_each(L, rt, n, report_uncaught);
}

/* [-1, +0, v] Reporting it to the listener that has just failed would never end. */
static void raise_listener_failure(lua_State *L, Runtime *rt) {
  raise_uncaught(L, rt, lua_gettop(L), "error in an uncaughtError listener: ");
}

/* [-1, +0, e] */
static void print_suppressed(lua_State *L, Runtime *rt) {
  Index failure = lua_gettop(L);
  failure_push_report(L, rt, failure, "microtask: suppressed error: ");
  (void)fprintf(stderr, "%s\n", lua_tostring(L, -1));
  lua_settop(L, failure - 1);
}

/* [-1, +0, e] A hook runs in the middle of the runtime's own steps, where nothing may raise. */
static void report_hook_failure(lua_State *L, Runtime *rt) {
  if (events_heard(rt, EVENT_UNCAUGHT_ERROR))
    report_uncaught(L, rt);
  else
    report_suppressed(L, rt);
}

static Reporter reporter_for(Event event) {
  if (event == EVENT_UNCAUGHT_ERROR) return raise_listener_failure;
  if (event == EVENT_SUPPRESSED_ERROR) return print_suppressed;
  return event >= EVENT_INIT ? report_hook_failure : report_uncaught;
}

void events_emit(lua_State *L, Runtime *rt, Event event, int n) {
  if (!events_heard(rt, event) || rt->closed) {
    lua_pop(L, n);
    return;
  }
  reserve_stack(L, 0);
  push_listeners_of(L, rt, event);
  call_each(L, rt, n, reporter_for(event));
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
  if (!events_heard(rt, EVENT_UNCAUGHT_ERROR)) raise_uncaught(L, rt, failure, "");
  lua_getiuservalue(L, failure, FAILURE_REASON);
  context_push_part(L, rt, CONTEXT_REALM);
  events_emit(L, rt, EVENT_UNCAUGHT_ERROR, 2);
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
  if (!mark_suppressed(L, lua_gettop(L))) {
    lua_pop(L, 1);
    return;
  }
  observe_failure(L, rt, lua_gettop(L), EVENT_SUPPRESSED_ERROR);
  if (events_heard(rt, EVENT_SUPPRESSED_ERROR)) {
    replace_with_user_value(L, FAILURE_REASON);
    events_emit(L, rt, EVENT_SUPPRESSED_ERROR, 1);
  } else {
    print_suppressed(L, rt);
  }
}
