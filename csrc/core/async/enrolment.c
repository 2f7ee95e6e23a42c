#include "enrolment.h"

#include "../base/shared_tables.h"

/* [-0, +?, m] The member's context is at `at`, and the owner of that one's scope is above it. */
HOT void join_scopes(lua_State *L, Index index, Member *member, Index at, const Context *context,
                     Scope *owner) {
  member->place = 0;
  if (context->is_in_realm) realm_member_at(L, index)->realm_place = 0;
  member->node.is_enrolled = true;
  if (member->node.kind != KIND_LISTENER) context_add_work(L, at, context);
  if (owner != NULL) member->place = scope_add(L, at + 1, owner, index);
  if (!context->is_in_realm) return;
  Index scope = push_scope_of_realm(L, at);
  realm_member_at(L, index)->realm_place = scope_add(L, scope, lua_touserdata(L, scope), index);
}

void member_enrol(lua_State *L, Runtime *rt, Index index) {
  Member *member = member_at(L, index);
  if (member->node.is_enrolled || member->node.context_slot == CONTEXT_IS_DEFAULT) return;
  Index top = lua_gettop(L);
  const Context *context = node_get_context(L, rt, index, &member->node);
  Index at = lua_gettop(L);
  if (context->is_cancellable)
    join_scopes(L, index, member, at, context, push_owner(L, at, context));
  lua_settop(L, top);
}

void scope_enrol_late(lua_State *L, Runtime *rt, Index index) {
  if (lua_getiuservalue(L, index, SCOPE_PROMISE) != LUA_TNIL) member_enrol(L, rt, lua_gettop(L));
  ((Scope *)lua_touserdata(L, index))->enrols_late = false;
  lua_pop(L, 1);
}

void members_recall(lua_State *L, Runtime *rt, Scope *scope) {
  Index set = lua_gettop(L) + 1;
  reserve_stack(L, 0);
  push_root(L, rt, ROOT_LOOSE_MEMBERS);
  for (lua_pushnil(L); lua_next(L, set); lua_settop(L, set + 1)) {
    const Node *node = node_at(L, set + 1);
    if (node->outcome == OUTCOME_PENDING && node->role != ROLE_ASIDE) member_enrol(L, rt, set + 1);
  }
  lua_pop(L, 1);
  scope->has_loose_members = false;
}

void members_renew_loose_set(lua_State *L, Runtime *rt) {
  Index set = lua_gettop(L) + 1;
  push_root(L, rt, ROOT_LOOSE_MEMBERS);
  push_weak_table(L, "k");
  copy_fields(L, set);
  set_root(L, rt, ROOT_LOOSE_MEMBERS);
  lua_pop(L, 1);
}

/* [-0, +?, -] */
static void inherit_cancellation(lua_State *L, Index scope, Index context, Member *promise) {
  lua_pushvalue(L, context);
  if (!context_cancellation(L)) return;
  lua_setiuservalue(L, scope, SCOPE_FAILURE);
  ((Scope *)lua_touserdata(L, scope))->is_cancelled = true;
  promise->node.was_cancelled = true;
}

void scope_begin(lua_State *L, Runtime *rt, Index index) {
  Scope *scope = lua_touserdata(L, index);
  if (UNLIKELY(scope->is_hidden)) add_to_root_set(L, rt, ROOT_SCRIPT_SCOPES, index);
  if (!scope->may_have_parent) return;
  Index promise = push_user_value(L, index, SCOPE_PROMISE);
  Member *member = member_at(L, promise);
  const Context *context = node_get_context(L, rt, promise, &member->node);
  Index at = lua_gettop(L);
  Scope *owner = push_owner(L, at, context);
  if (context->scope != NULL) {
    context_add_work(L, at, context);
    lua_getiuservalue(L, at, CONTEXT_SCOPE);
    lua_setiuservalue(L, index, SCOPE_CREATOR);
    set_user_value(L, index, SCOPE_PARENT, at + 1);
  }
  if (context->is_cancellable && !member->node.is_enrolled && !scope->enrols_late)
    join_scopes(L, promise, member, at, context, owner);
  if (UNLIKELY(context_may_be_cancelled(context))) inherit_cancellation(L, index, at, member);
  lua_settop(L, promise - 1);
}
