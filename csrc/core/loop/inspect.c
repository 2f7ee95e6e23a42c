#include "inspect.h"

#include "../async/activation.h"
#include "../async/cancel.h"
#include "../async/pool.h"
#include "../base/errors.h"
#include "../debug/traceback.h"
#include "../debug/waiting.h"
#include "../failure/source.h"
#include "../timer/subclock.h"
#include "../timer/task.h"
#include "../timer/task_source.h"

#define MAX_QUOTED 20

/* [-1, +0, m] Adds the entry on top. */
static void add_entry(lua_State *L, Index list, const char *kind) {
  lua_pushstring(L, kind);
  lua_setfield(L, -2, "kind");
  append_to_list(L, list);
}

static void add_if_awaiting(lua_State *L, Runtime *rt, Index list, Index calls, lua_State *thread) {
  if (!is_awaiting(thread)) return;
  waiting_push_call(L, rt, calls, thread);
  add_entry(L, list, "async");
}

static void add_all_calls(lua_State *L, Runtime *rt, Index list) {
  Index calls = list + 2;
  pool_push_threads(L, rt);
  waiting_begin_listing(L, rt);
  for (lua_Integer i = 1; lua_rawgeti(L, list + 1, i) != LUA_TNIL; i++, lua_pop(L, 1)) {
    add_if_awaiting(L, rt, list, calls, lua_tothread(L, -1));
  }
  lua_settop(L, list);
}

static void add_calls_of(lua_State *L, Runtime *rt, Index list, Index root) {
  Index calls = list + 2;
  Index member = list + 3;
  cancel_push_members(L, rt, root);
  waiting_begin_listing(L, rt);
  for (lua_Integer i = 1; lua_rawgeti(L, list + 1, i) != LUA_TNIL; i++, lua_settop(L, calls)) {
    if (member_push_call(L, member))
      add_if_awaiting(L, rt, list, calls, call_thread(L, member + 1));
  }
  lua_settop(L, list);
}

/* [-0, +0, -] */
static bool keeps_busy(lua_State *L, Index index, Index root) {
  const Task *task = lua_touserdata(L, index);
  if (!task->has_ref || !task->has_context) return false;
  lua_getiuservalue(L, index, TASK_CONTEXT);
  if (replace_with_user_value(L, CONTEXT_SCOPE) != LUA_TNIL) replace_with_user_value(L, SCOPE_ROOT);
  bool is_inside = lua_rawequal(L, -1, root);
  lua_pop(L, 1);
  return is_inside;
}

/* A real timer is shown only to explain why the loop is alive. It is in no scope's context. */
static bool is_shown(const Task *task, bool has_ticks) {
  if (is_real_kind(task->kind)) return task->has_ref;
  return task->kind == TASK_TICK ? has_ticks : task->kind <= TASK_FRAME;
}

/* [-0, +1, m] Lists the timers, immediates and frames, and perhaps the ticks. */
static void push_tasks(lua_State *L, Runtime *rt, Index root, bool has_ticks) {
  lua_newtable(L);
  waiting_push_tasks(L, rt);
  Index all = lua_gettop(L);
  Index found = all - 1;
  lua_Integer found_count = 0;
  for (lua_Integer i = 1; lua_rawgeti(L, all, i) != LUA_TNIL; i++, lua_settop(L, all)) {
    bool is_wanted = is_shown(lua_touserdata(L, -1), has_ticks);
    if (is_wanted && (root == 0 || keeps_busy(L, all + 1, root)))
      lua_rawseti(L, found, ++found_count);
  }
  lua_settop(L, found);
}

/* [-0, +0, m] For the task on top. */
static void add_task(lua_State *L, Runtime *rt, Index list, const Task *task) {
  static const char *const KINDS[] = {"timer", "timer", "immediate", "frame", "timer", "timer"};
  bool is_paused = task_is_paused(task);
  Index index = lua_gettop(L);
  Index entry = index + 1;
  lua_createtable(L, 0, 2);
  task_push_site(L, rt, index);
  lua_pushfstring(L, "stack traceback:\n\t%s: where the %s was made%s",
                  lua_isnil(L, -1) ? "?" : lua_tostring(L, -1),
                  is_real_kind(task->kind) ? "library's real-time timer" : KINDS[task->kind],
                  is_paused ? ", on a clock that is paused" : "");
  lua_setfield(L, entry, "traceback");
  if (is_paused) {
    lua_pushboolean(L, true);
    lua_setfield(L, entry, "isPaused");
  }
  task_push_context(L, rt, index);
  waiting_set_name(L, rt, entry);
  lua_settop(L, entry);
  add_entry(L, list, KINDS[task->kind]);
}

/* A paused timer keeps a root scope no busier than one that is unreferenced does. */
static void add_tasks(lua_State *L, Runtime *rt, Index list, Index root) {
  push_tasks(L, rt, root, false);
  for (lua_Integer i = 1; lua_rawgeti(L, list + 1, i) != LUA_TNIL; i++, lua_pop(L, 1)) {
    const Task *task = lua_touserdata(L, -1);
    if (root == 0 || !task_is_paused(task)) add_task(L, rt, list, task);
  }
  lua_settop(L, list);
}

bool inspect_finds_paused_timer(lua_State *L, Runtime *rt) {
  if (!context_state(rt)->has_clocks) return false;
  reserve_stack(L, 0);
  lua_newtable(L);
  Index timers = lua_gettop(L);
  subclocks_list_timers(L, rt, timers);
  bool is_found = false;
  for (lua_Integer i = 1; !is_found && lua_rawgeti(L, timers, i) != LUA_TNIL; i++, lua_pop(L, 1)) {
    const Task *timer = lua_touserdata(L, -1);
    is_found = timer->has_ref && task_is_paused(timer);
  }
  lua_settop(L, timers - 1);
  return is_found;
}

void inspect_push(lua_State *L, Runtime *rt, Index root) {
  reserve_stack(L, 0);
  lua_newtable(L);
  Index list = lua_gettop(L);
  if (root == 0)
    add_all_calls(L, rt, list);
  else
    add_calls_of(L, rt, list, root);
  add_tasks(L, rt, list, root);
  if (loop_push_value(L, rt, LOOP_LIST_WAITS) == LUA_TNIL) {
    lua_pop(L, 1);
    return;
  }
  lua_pushvalue(L, list);
  if (root != 0) lua_pushvalue(L, root);
  lua_call(L, root != 0 ? 2 : 1, 0);
}

void inspect_cancel_tasks(lua_State *L, Runtime *rt, Index root) {
  reserve_stack(L, 0);
  push_tasks(L, rt, root, true);
  Index found = lua_gettop(L);
  for (lua_Integer i = 1; lua_rawgeti(L, found, i) != LUA_TNIL; i++) {
    const Task *task = lua_touserdata(L, found + 1);
    if (root != 0 || (task->has_context && !task->is_promise)) task_cancel(L, rt, found + 1);
    lua_pop(L, 1);
  }
  lua_settop(L, found - 1);
}

/* [-0, +0, m] Adds one of an entry's names to the text on top. */
static void quote_name(lua_State *L, Index entry, const char *field) {
  if (lua_getfield(L, entry, field) == LUA_TNIL) {
    lua_pop(L, 1);
    return;
  }
  lua_pushliteral(L, "\nduring ");
  lua_insert(L, -2);
  lua_concat(L, 3);
}

/* [-0, +0, m] Adds to the text on top. */
static void quote_entries(lua_State *L, Index list) {
  lua_Integer count = (lua_Integer)lua_rawlen(L, list);
  Index text = lua_gettop(L);
  for (lua_Integer i = 1; i <= count && i <= MAX_QUOTED; i++) {
    lua_rawgeti(L, list, i);
    lua_getfield(L, text + 1, "kind");
    lua_getfield(L, text + 1, "traceback");
    lua_pushfstring(L, "\nstill waiting (%s), %s", lua_tostring(L, -2), lua_tostring(L, -1));
    quote_name(L, text + 1, "outerName");
    quote_name(L, text + 1, "name");
    lua_replace(L, text + 1);
    lua_settop(L, text + 1);
    lua_concat(L, 2);
  }
  if (count <= MAX_QUOTED) return;
  lua_pushfstring(L, "\nand %I more", count - MAX_QUOTED);
  lua_concat(L, 2);
}

void inspect_push_error(lua_State *L, Runtime *rt, const char *name, const char *message) {
  inspect_push(L, rt, 0);
  Index list = lua_gettop(L);
  push_source_of_thread(L, rt, L, 0);
  if (lua_isnil(L, -1))
    lua_pushstring(L, message);
  else
    lua_pushfstring(L, "%s: %s", lua_tostring(L, -1), message);
  traceback_push_of_thread(L, rt, L, list + 2);
  quote_entries(L, list);
  make_error(L, rt, name);
  lua_replace(L, list);
  lua_settop(L, list);
}
