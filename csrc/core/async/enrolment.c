#include "enrolment.h"

static RealmMember *realm_member_at(lua_State *L, Index index) {
  INVARIANT(node_at(L, index)->needs_routing);
  return (RealmMember *)member_at(L, index);
}

/* [-0, +1, -] Pushes the scope that holds the members of a context, if it has a scope. */
HOT Scope *push_owner(lua_State *L, Index index, const Context *context) {
  lua_getiuservalue(L, index, CONTEXT_SCOPE);
  return context->scope != NULL && context->scope->is_finished ? scope_find_owner(L)
                                                               : context->scope;
}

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

/* [-0, +1, m] */
HOT void leave_scope(lua_State *L, Runtime *rt, Index index, Scope *scope, int place,
                     bool may_allocate) {
  lua_getiuservalue(L, index, SCOPE_MEMBERS);
  slot_map_remove(L, &scope->members, -1, place);
  if (UNLIKELY(scope->is_cancelled) && scope->members.count == 0) scope_end_unwinding(L, rt, index);
  if (UNLIKELY(slot_map_is_wasteful(&scope->members)) && may_allocate) {
    slot_map_trim(L, &scope->members, index, SCOPE_MEMBERS);
  }
}

void member_unlist(lua_State *L, Runtime *rt, Index index, Member *member, Index context_index,
                   const Context *context) {
  bool may_allocate = member->node.kind != KIND_LISTENER;
  member->node.is_enrolled = false;
  if (member->place != 0) {
    leave_scope(L, rt, context_index + 1, push_owner(L, context_index, context), member->place,
                may_allocate);
  }
  if (context->is_in_realm && realm_member_at(L, index)->realm_place != 0) {
    Index scope = push_scope_of_realm(L, context_index);
    leave_scope(L, rt, scope, lua_touserdata(L, scope), realm_member_at(L, index)->realm_place,
                may_allocate);
  }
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
