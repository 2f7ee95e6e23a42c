#include "scope_work.h"

#include "../base/shared_tables.h"
#include "../context/belongings.h"
#include "activation.h"

enum { LISTENER_FUNCTION = SLOT(1, ONLY(KIND_LISTENER)), LISTENER_CONTEXT_SLOT = 2 };

void scope_take_listener(lua_State *L, Runtime *rt, Index listener) {
  slot_take(L, listener, LISTENER_FUNCTION);
  Member *member = member_at(L, listener);
  if (!member->node.is_enrolled) return;
  Index index = lua_gettop(L) + 1;
  member_unlist(L, rt, listener, member, index, node_push_context(L, rt, listener));
  lua_settop(L, index);
  replace_with_user_value(L, CONTEXT_SCOPE);
  if (replace_with_user_value(L, SCOPE_LISTENERS) == LUA_TTABLE) {
    set_remove(L, listener);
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

/* [-1, +0, m] Undoes `scope_add_work`. Runs no finalizer. */
static void scope_remove_work(lua_State *L, Runtime *rt) {
  for (Scope *scope; (scope = lua_touserdata(L, -1)) != NULL && --scope->work == 0;
       replace_with_user_value(L, SCOPE_CREATOR)) {
    if (!scope->has_listeners) continue;
    /* A call is enrolled only when it suspends, so those that are running are not counted yet. */
    calls_enrol_running(L, rt);
    if (scope->work == 0) release_listeners(L, rt, lua_gettop(L));
  }
  lua_pop(L, 1);
}

/* [-0, +0, m] Undoes `context_add_work`. */
HOT void context_remove_work(lua_State *L, Runtime *rt, Index index, const Context *context) {
  if (context->scope == NULL) return;
  if (context->scope->work > 1) {
    context->scope->work--;
  } else {
    lua_getiuservalue(L, index, CONTEXT_SCOPE);
    scope_remove_work(L, rt);
  }
}

void member_leave(lua_State *L, Runtime *rt, Index index) {
  Member *member = node_as(L, index, MEMBER_PROMISE_KINDS);
  Index top = lua_gettop(L);
  const Context *context = node_get_context(L, rt, index, &member->node);
  Index context_index = lua_gettop(L);
  member_unlist(L, rt, index, member, context_index, context);
  slot_clear(L, index, MEMBER_WORK);
  context_remove_work(L, rt, context_index, context);
  lua_settop(L, top);
}

void member_loosen(lua_State *L, Runtime *rt, Index member, Scope *owner) {
  add_to_root_set(L, rt, ROOT_LOOSE_MEMBERS, member);
  owner->has_loose_members = true;
  slot_get(L, member, MEMBER_WORK);
  member_leave(L, rt, member);
  slot_set(L, member, MEMBER_WORK);
}

void scope_count_task(lua_State *L, Runtime *rt, Index task, int change) {
  Index context = push_user_value(L, task, TASK_CONTEXT);
  if (change > 0)
    context_add_work(L, context, lua_touserdata(L, context));
  else
    context_remove_work(L, rt, context, lua_touserdata(L, context));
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

/* [-0, +0, m] Skips the creators that have ended without listeners, so that they can be freed. */
static void skip_ended_creators(lua_State *L, Runtime *rt, Index scope) {
  Index creator = lua_gettop(L) + 1;
  while (is_worth_skipping(L, push_user_value(L, scope, SCOPE_CREATOR))) {
    set_user_value(L, scope, SCOPE_CREATOR, push_user_value(L, creator, SCOPE_CREATOR));
    scope_add_work(L);
    scope_remove_work(L, rt);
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
  scope_remove_work(L, rt);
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
  *member = (Member){.node = {.kind = KIND_LISTENER}, .serial = next_serial(rt)};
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
  set_add(L, listener);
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
  if (waits && !current_context(rt)->is_in_realm)
    realm_own(L, rt, listener, listener + 1, callable);
  lua_remove(L, listener);
}
