#include "scope_work.h"

#include "../context/belongings.h"
#include "../timer/timers.h"
#include "activation.h"

enum { LISTENER_FUNCTION = SLOT(1, ONLY(KIND_LISTENER)), LISTENER_CONTEXT_SLOT = 2 };

void scope_take_listener(lua_State *L, Runtime *rt, Index listener) {
  slot_take(L, listener, LISTENER_FUNCTION);
  if (!node_at(L, listener)->is_enrolled) return;
  member_leave(L, rt, listener);
  node_push_context(L, rt, listener);
  replace_with_user_value(L, CONTEXT_SCOPE);
  if (replace_with_user_value(L, SCOPE_LISTENERS) == LUA_TTABLE) {
    lua_pushvalue(L, listener);
    lua_pushnil(L);
    lua_rawset(L, -3);
  }
  lua_pop(L, 1);
}

/* [-0, +0, m] */
static void release_listeners(lua_State *L, Runtime *rt, Index scope) {
  Index set = push_user_value(L, scope, SCOPE_LISTENERS);
  if (lua_istable(L, set)) {
    reserve_stack(L, 0);
    clear_user_value(L, scope, SCOPE_LISTENERS);
    for (lua_pushnil(L); lua_next(L, set); lua_settop(L, set + 1))
      scope_take_listener(L, rt, set + 1);
  }
  lua_pop(L, 1);
}

void scope_count_work(lua_State *L, Runtime *rt, int change) {
  for (Scope *scope; (scope = lua_touserdata(L, -1)) != NULL;
       replace_with_user_value(L, SCOPE_CREATOR)) {
    bool had_work = scope->work > 0;
    scope->work += change;
    if (had_work && scope->work > 0) break;
    if (!had_work || !scope->has_listeners) continue;
    calls_enrol_running(L, rt);
    if (scope->work == 0) release_listeners(L, rt, lua_gettop(L));
  }
  lua_pop(L, 1);
}

void scope_count_task(lua_State *L, Runtime *rt, Index task, int change) {
  Index context = push_user_value(L, task, TASK_CONTEXT);
  context_count_work(L, rt, context, lua_touserdata(L, context), change);
  lua_pop(L, 1);
}

/* [-0, +0, -] */
static bool is_worth_skipping(lua_State *L, Index creator) {
  const Scope *scope = lua_touserdata(L, creator);
  if (scope == NULL || !scope->is_finished) return false;
  Index set = push_user_value(L, creator, SCOPE_LISTENERS);
  lua_pushnil(L);
  bool has_listeners = lua_istable(L, set) && lua_next(L, set);
  lua_settop(L, set - 1);
  return !has_listeners;
}

/* [-0, +0, m] Skips the creators that have ended without listeners, so that no chain of them is
 * kept. */
static void skip_ended_creators(lua_State *L, Runtime *rt, Index scope) {
  Index creator = lua_gettop(L) + 1;
  while (is_worth_skipping(L, push_user_value(L, scope, SCOPE_CREATOR))) {
    set_user_value(L, scope, SCOPE_CREATOR, push_user_value(L, creator, SCOPE_CREATOR));
    scope_count_work(L, rt, 1);
    scope_count_work(L, rt, -1);
  }
  lua_pop(L, 1);
}

void scope_count_ending(lua_State *L, Runtime *rt, Index index, Scope *scope) {
  if (!scope->may_have_parent && !scope->has_listeners) {
    scope->work--;
    return;
  }
  skip_ended_creators(L, rt, index);
  lua_pushvalue(L, index);
  scope_count_work(L, rt, -1);
}

/* Upvalue 2 is the listener. */
static int remove_cancel_listener(lua_State *L) {
  reserve_stack(L, 0);
  lua_pushvalue(L, lua_upvalueindex(2));
  scope_take_listener(L, upvalue_runtime(L), lua_gettop(L));
  return 0;
}

/* [-0, +1, m] */
static Index push_listener(lua_State *L, Runtime *rt, Index scope, Index callable) {
  Member *member = lua_newuserdatauv(L, member_size(rt), LISTENER_CONTEXT_SLOT);
  *member = (Member){.node = {.kind = KIND_LISTENER}, .serial = ++rt->serial};
  slot_store(L, lua_gettop(L), LISTENER_FUNCTION, callable);
  context_push(L, rt);
  lua_pushvalue(L, scope);
  context_derive(L, rt, CONTEXT_SCOPE);
  node_set_context(L, &member->node, LISTENER_CONTEXT_SLOT);
  return lua_gettop(L);
}

/* [-0, +?, m] Says whether the scope has any work left for the listener to wait with. */
static bool add_to_set(lua_State *L, Runtime *rt, Index index, Index listener) {
  Scope *scope = lua_touserdata(L, index);
  if (lua_getiuservalue(L, index, SCOPE_LISTENERS) == LUA_TNIL) lua_newtable(L);
  calls_enrol_running(L, rt);
  if (scope->work == 0 || member_is_cancelled(L, rt, listener)) return false;
  /* A finalizer may have made the set in the meantime. */
  if (lua_getiuservalue(L, index, SCOPE_LISTENERS) == LUA_TNIL) lua_pop(L, 1);
  lua_pushvalue(L, listener);
  lua_pushboolean(L, true);
  lua_rawset(L, -3);
  lua_setiuservalue(L, index, SCOPE_LISTENERS);
  scope->has_listeners = true;
  return true;
}

void scope_listen(lua_State *L, Runtime *rt, Index scope, Index callable, bool is_kept) {
  reserve_stack(L, 0);
  Index listener = push_listener(L, rt, scope, callable);
  lua_pushvalue(L, listener);
  push_closure(L, rt, remove_cancel_listener, 1);
  bool waits = is_kept ? !member_is_cancelled(L, rt, listener) : add_to_set(L, rt, scope, listener);
  if (waits) member_enrol(L, rt, listener);
  lua_settop(L, listener + 1);
  if (waits && !rt->context->is_in_realm) realm_own(L, rt, listener, listener + 1, callable);
  lua_remove(L, listener);
}
