#include "enrolment.h"

/* [-0, +?, m] */
static void join_scopes(lua_State *L, Index index, Member *member, const Context *context) {
  Index top = lua_gettop(L);
  member->place = 0;
  if (context->is_in_realm) realm_member_at(L, index)->realm_place = 0;
  member->node.is_enrolled = true;
  if (member->node.kind != KIND_LISTENER) context_add_work(L, top, context);
  Scope *owner = push_owner(L, top, context);
  if (owner != NULL) member->place = scope_add(L, top + 1, owner, index);
  if (!context->is_in_realm) return;
  Index scope = push_scope_of_realm(L, top);
  realm_member_at(L, index)->realm_place = scope_add(L, scope, lua_touserdata(L, scope), index);
}

void member_enrol(lua_State *L, Runtime *rt, Index index) {
  Member *member = member_at(L, index);
  if (member->node.is_enrolled || member->node.context_slot == CONTEXT_IS_DEFAULT) return;
  Index top = lua_gettop(L);
  const Context *context = node_get_context(L, rt, index, &member->node);
  if (context->is_cancellable) join_scopes(L, index, member, context);
  lua_settop(L, top);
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
  for (lua_pushnil(L); lua_next(L, set); lua_rawset(L, set + 1)) {
    lua_pushvalue(L, -2);
    lua_insert(L, -2);
  }
  set_root(L, rt, ROOT_LOOSE_MEMBERS);
  lua_pop(L, 1);
}

void scope_begin(lua_State *L, Runtime *rt, Index index) {
  Scope *scope = lua_touserdata(L, index);
  if (UNLIKELY(scope->is_hidden)) add_to_root_set(L, rt, ROOT_SCRIPT_SCOPES, index);
  if (!scope->may_have_parent) return;
  Index promise = push_user_value(L, index, SCOPE_PROMISE);
  const Context *context = node_push_context(L, rt, promise);
  if (context->scope != NULL) {
    context_add_work(L, promise + 1, context);
    set_user_value(L, index, SCOPE_CREATOR, push_user_value(L, promise + 1, CONTEXT_SCOPE));
    scope_find_owner(L);
    lua_setiuservalue(L, index, SCOPE_PARENT);
  }
  member_enrol(L, rt, promise);
  if (context_cancellation(L)) {
    lua_setiuservalue(L, index, SCOPE_FAILURE);
    scope->is_cancelled = true;
    node_at(L, promise)->was_cancelled = true;
  }
  lua_pop(L, 1);
}
