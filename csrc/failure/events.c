#include "events.h"

#include "../base/errors.h"
#include "../context/context.h"
#include "../debug/traceback.h"
#include "failure.h"

/* A listener is stored as {function}, so that one function can be added and removed twice. */

static void refresh_listened(lua_State *L, Runtime *rt) {
  push_root(L, rt, ROOT_LISTENERS);
  rt->listened = 0;
  for (int event = 0; event < EVENT_COUNT; event++) {
    if (lua_rawgeti(L, -1, event) == LUA_TTABLE && lua_rawlen(L, -1) > 0) {
      rt->listened |= 1U << event;
    }
    lua_pop(L, 1);
  }
  lua_pop(L, 1);
  if (rt->listened >> EVENT_INIT)
    rt->features |= FEATURE_OBSERVED;
  else
    rt->features &= ~(unsigned)FEATURE_OBSERVED;
}

/* [-0, +0, m] Replaces the list in `owner[key]` with one that has `entry` last, or not at all. */
static void rewrite_list(lua_State *L, int owner, int key, int entry, bool include) {
  lua_newtable(L);
  Index fresh = lua_gettop(L);
  lua_Integer count = 0;
  if (lua_rawgeti(L, owner, key) == LUA_TTABLE) {
    for (lua_Integer i = 1; lua_rawgeti(L, fresh + 1, i) != LUA_TNIL; i++) {
      if (lua_rawequal(L, -1, entry))
        lua_pop(L, 1);
      else
        lua_rawseti(L, fresh, ++count);
    }
  }
  lua_settop(L, fresh);
  if (include) {
    lua_pushvalue(L, entry);
    lua_rawseti(L, fresh, ++count);
  }
  lua_rawseti(L, owner, key);
}

static int remove_listener(lua_State *L) {
  int key = (int)lua_tointeger(L, lua_upvalueindex(3));
  rewrite_list(L, lua_upvalueindex(2), key, lua_upvalueindex(4), false);
  refresh_listened(L, upvalue_runtime(L));
  return 0;
}

void listeners_add(lua_State *L, Runtime *rt, Index owner, int key, Index listener) {
  lua_createtable(L, 1, 0);
  Index entry = lua_gettop(L);
  lua_pushvalue(L, listener);
  lua_rawseti(L, entry, 1);
  lua_pushvalue(L, owner);
  lua_pushinteger(L, key);
  lua_pushvalue(L, entry);
  push_closure(L, rt, remove_listener, 3);
  rewrite_list(L, owner, key, entry, true);
  lua_remove(L, entry);
}

void events_listen(lua_State *L, Runtime *rt, Event event, Index listener) {
  push_root(L, rt, ROOT_LISTENERS);
  listeners_add(L, rt, lua_gettop(L), (int)event, listener);
  lua_remove(L, -2);
  refresh_listened(L, rt);
}

bool call_callback(lua_State *L, Runtime *rt, int n, int results, const char *what) {
  Index catcher = lua_gettop(L) - n;
  push_root(L, rt, ROOT_CATCHER);
  lua_insert(L, catcher);
  const char *outer = rt->await_blocker;
  rt->await_blocker = what;
  int status = lua_pcall(L, n, results, catcher);
  rt->await_blocker = outer;
  lua_remove(L, catcher);
  if (status != LUA_OK) failure_from_error(L, rt);
  return status == LUA_OK;
}

typedef void (*Reporter)(lua_State *L, Runtime *rt);

/* [-n, +0, e] */
static void call_each(lua_State *L, Runtime *rt, Index list, int n, Reporter report) {
  Index last = lua_gettop(L);
  reserve_stack(L, n);
  for (lua_Integer i = 1; lua_rawgeti(L, list, i) != LUA_TNIL; i++) {
    lua_rawgeti(L, -1, 1);
    for (Index argument = last - n + 1; argument <= last; argument++) lua_pushvalue(L, argument);
    if (!call_callback(L, rt, n, 0, "a listener")) report(L, rt);
    lua_settop(L, last);
  }
  lua_settop(L, last - n);
}

void listeners_call(lua_State *L, Runtime *rt, Index list, int n) {
  call_each(L, rt, list, n, report_uncaught);
}

/* [-1, +0, v] Reporting it to the listener that has just failed would never end. */
static void raise_listener_failure(lua_State *L, Runtime *rt) {
  raise_uncaught(L, rt, lua_gettop(L), "error in an uncaughtError listener: ");
}

/* [-1, +0, e] */
static void print_suppressed(lua_State *L, Runtime *rt) {
  Index failure = lua_gettop(L);
  traceback_push_report(L, rt, failure, "microtask: suppressed error: ");
  lua_writestringerror("%s\n", lua_tostring(L, -1));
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
  Index list = lua_gettop(L) - n + 1;
  reserve_stack(L, 0);
  push_root(L, rt, ROOT_LISTENERS);
  lua_rawgeti(L, -1, event);
  lua_remove(L, -2);
  lua_insert(L, list);
  call_each(L, rt, list, n, reporter_for(event));
  lua_pop(L, 1);
}

int raise_uncaught(lua_State *L, Runtime *rt, Index failure, const char *preface) {
  traceback_push_report(L, rt, failure, preface);
  make_error(L, rt, "UncaughtError");
  lua_getiuservalue(L, failure, FAILURE_REASON);
  lua_setfield(L, -2, "reason");
  return lua_error(L);
}

void report_uncaught(lua_State *L, Runtime *rt) {
  Index failure = lua_gettop(L);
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
  } else if (events_heard(rt, EVENT_SUPPRESSED_ERROR)) {
    replace_with_user_value(L, FAILURE_REASON);
    events_emit(L, rt, EVENT_SUPPRESSED_ERROR, 1);
  } else {
    print_suppressed(L, rt);
  }
}
