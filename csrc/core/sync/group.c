#include "group.h"

#include "../async/call.h"
#include "../async/cancel.h"
#include "../async/resume.h"
#include "../async/scope_end.h"
#include "../failure/failure.h"
#include "../promise/job.h"
#include "../promise/rejections.h"
#include "object.h"

typedef struct Group {
  const Scope *scope;
  lua_Integer running;
  bool was_cancelled_by_hand;
} Group;

static Group *group_at(lua_State *L, Index index) {
  return lua_touserdata(L, index);
}

/* [-0, +3, m] Leaves a child on top that has not started. See `call_create_watched`. */
static void create_child(lua_State *L, Runtime *rt, Index group, Index first, Index last) {
  Index scope = push_user_value(L, group, GROUP_SCOPE);
  Index watcher = scope + 1;
  job_new(L, rt, KIND_WATCHER, sizeof(Node), WATCHER_CHILD);
  slot_store(L, watcher, WATCHER_GROUP, group);
  call_create_watched(L, rt, scope, first, last, watcher);
  slot_store(L, watcher, WATCHER_CHILD, watcher + 1);
  group_at(L, group)->running++;
}

static int start_body(lua_State *L, Runtime *rt, int unused) {
  enum { BODY = 2, OBJECT, GROUP, SCOPE, PROMISE };
  (void)unused;
  context_push(L, rt);
  lua_insert(L, LAUNCH_CONTEXT);
  lua_settop(L, OBJECT);
  Group *group = push_object(L, rt, TYPE_GROUP, sizeof *group, GROUP_CUT_SHORT);
  *group = (Group){.scope = scope_new(L, rt)};
  set_user_value(L, GROUP, GROUP_SCOPE, SCOPE);
  object_new(L, rt, TYPE_GROUP, GROUP);
  lua_replace(L, OBJECT);
  lua_getiuservalue(L, SCOPE, SCOPE_PROMISE);
  create_child(L, rt, GROUP, BODY, OBJECT);
  set_user_value(L, GROUP, GROUP_BODY, lua_gettop(L));
  scope_begin(L, rt, SCOPE);
  return call_launch(L, rt, PROMISE);
}

int group_start(lua_State *L, Runtime *rt) {
  call_check_depth(L, rt);
  return context_protect(L, rt, start_body, 0);
}

static int start_child(lua_State *L, Runtime *rt, int unused) {
  enum { GROUP = 2, CALLABLE };
  (void)unused;
  context_push(L, rt);
  lua_insert(L, LAUNCH_CONTEXT);
  create_child(L, rt, GROUP, CALLABLE, lua_gettop(L));
  return call_launch(L, rt, lua_gettop(L));
}

int group_spawn(lua_State *L, Runtime *rt) {
  const Group *group = group_at(L, 1);
  if (group->running == 0) return luaL_error(L, "cannot spawn into a group that has ended");
  call_check_depth(L, rt);
  bool keeps_context = group->scope == current_context(rt)->scope && !context_state(rt)->has_realms;
  return keeps_context ? start_child(L, rt, 0) : context_protect(L, rt, start_child, 0);
}

void group_cancel(lua_State *L, Runtime *rt, Index group) {
  Index scope = push_user_value(L, group, GROUP_SCOPE);
  if (!scope_push_cancellation(L, scope)) {
    group_at(L, group)->was_cancelled_by_hand = true;
    lua_pushvalue(L, scope - 1);
    cancel_scope_for(L, rt, scope);
  }
  lua_settop(L, scope - 2);
}

/* [-0, +0, -] Stores the child in one of the group's slots, unless another got there first. */
static bool note_first(lua_State *L, Index group, int slot, Index child) {
  bool is_first = lua_getiuservalue(L, group, slot) == LUA_TNIL;
  lua_pop(L, 1);
  if (is_first) set_user_value(L, group, slot, child);
  return is_first;
}

/* [-0, +?, e] */
static void note_failure(lua_State *L, Runtime *rt, Index group, Index child) {
  Index scope = push_user_value(L, group, GROUP_SCOPE);
  Index failure = slot_push(L, child, PROMISE_RESULT);
  Index reason = push_user_value(L, failure, FAILURE_REASON);
  if (scope_push_cancellation(L, scope) && failure_has_reason(L, reason + 1, reason)) {
    note_first(L, group, GROUP_CUT_SHORT, child);
  } else if (note_first(L, group, GROUP_FAILED, child)) {
    lua_pushvalue(L, reason);
    cancel_scope_for(L, rt, scope);
  } else {
    rejections_push_failure(L, rt, child);
    report_suppressed(L, rt);
  }
}

/* [-0, +?, m] If an outer cancellation stopped a child, the group fails whatever the body gave. */
static void finish_group(lua_State *L, Runtime *rt, Index group) {
  Index scope = push_user_value(L, group, GROUP_SCOPE);
  if (lua_getiuservalue(L, group, GROUP_FAILED) == LUA_TNIL &&
      (group_at(L, group)->was_cancelled_by_hand ||
       lua_getiuservalue(L, group, GROUP_CUT_SHORT) == LUA_TNIL)) {
    lua_getiuservalue(L, group, GROUP_BODY);
  }
  scope_finish(L, rt, scope, lua_gettop(L));
}

void group_run_watcher(lua_State *L, Runtime *rt, Index watcher) {
  Index group = slot_push(L, watcher, WATCHER_GROUP);
  if (node_at(L, watcher)->input == OUTCOME_REJECTED) {
    note_failure(L, rt, group, slot_push(L, watcher, WATCHER_CHILD));
  }
  if (--group_at(L, group)->running == 0) finish_group(L, rt, group);
}
