#include "member.h"

#include "../base/errors.h"
#include "../promise/promise.h"
#include "../realm/realm.h"
#include "scope.h"

Node *member_new(lua_State *L, Runtime *rt, Origin origin) {
  bool is_member = rt->context != NULL;
  Node *node = is_member ? promise_new(L, rt, sizeof(Member), SLOT_EXTRA, 0)
                         : promise_new(L, rt, sizeof(Call), SLOT_HANDLER, 0);
  node->origin = origin;
  if (is_member) ((Member *)node)->serial = ++rt->serial;
  return node;
}

/* [-0, +1, -] */
static Scope *push_scope_of(lua_State *L, Index member) {
  context_push_of(L, member);
  replace_with_user_value(L, CONTEXT_SCOPE);
  return scope_find_owner(L);
}

/* [-0, +2, -] Pushes a member's realm and the table of that realm's slot map. */
static Realm *push_realm_members(lua_State *L, Index member) {
  context_push_of(L, member);
  replace_with_user_value(L, CONTEXT_REALM);
  lua_getiuservalue(L, -1, REALM_MEMBERS);
  return lua_touserdata(L, -2);
}

void member_enrol(lua_State *L, Runtime *rt, Index index) {
  Member *member = lua_touserdata(L, index);
  if (!(member->node.flags & HAS_CONTEXT)) return;
  Index top = lua_gettop(L);
  if (push_scope_of(L, index) != NULL) scope_admit(L, top + 1, index);
  if (context_of(L, index)->realm != rt->main_realm) {
    Realm *realm = push_realm_members(L, index);
    member->realm_place = slot_map_add(L, &realm->members, lua_gettop(L), index);
    member->node.flags |= IS_ENROLLED;
  }
  lua_settop(L, top);
}

static void leave_realm(lua_State *L, Runtime *rt, Index index, Member *member) {
  Realm *realm = push_realm_members(L, index);
  Index table = lua_gettop(L);
  slot_map_remove(L, &realm->members, table, member->realm_place);
  member->realm_place = 0;
  if (realm->members.count == 0 && realm->is_closed) realm_unwound(L, rt, table - 1);
  slot_map_trim(L, &realm->members, table - 1, REALM_MEMBERS);
}

void member_leave(lua_State *L, Runtime *rt, Index index) {
  Member *member = lua_touserdata(L, index);
  Index top = lua_gettop(L);
  member->node.flags &= (uint8_t)~IS_ENROLLED;
  clear_user_value(L, index, SLOT_HANDLER);
  clear_user_value(L, index, SLOT_EXTRA);
  if (member->scope_place != 0) {
    push_scope_of(L, index);
    scope_release(L, rt, top + 1, member);
  }
  if (member->realm_place != 0) leave_realm(L, rt, index, member);
  lua_settop(L, top);
}

bool context_cancellation(lua_State *L) {
  const Context *context = lua_touserdata(L, -1);
  if (context != NULL && context->scope != NULL && scope_may_be_cancelled(context->scope)) {
    lua_getiuservalue(L, -1, CONTEXT_SCOPE);
    const Scope *scope = scope_find_owner(L);
    if (scope != NULL && scope->is_cancelled) {
      lua_remove(L, -2);
      replace_with_user_value(L, SCOPE_FAILURE);
      return true;
    }
    lua_pop(L, 1);
  }
  if (context == NULL || !context->realm->is_closed) {
    lua_pop(L, 1);
    return false;
  }
  replace_with_user_value(L, CONTEXT_REALM);
  replace_with_user_value(L, REALM_FAILURE);
  return true;
}

bool member_push_cancellation(lua_State *L, Index member) {
  if (!(node_at(L, member)->flags & HAS_CONTEXT)) return false;
  context_push_of(L, member);
  return context_cancellation(L);
}

bool member_is_cancelled(lua_State *L, Index member) {
  if (!member_push_cancellation(L, member)) return false;
  lua_pop(L, 1);
  return true;
}

bool realm_refuses_entry(lua_State *L, Runtime *rt, Index outer) {
  const Realm *realm = context_realm(rt, rt->context);
  if (!realm->is_closed || realm == context_realm(rt, lua_touserdata(L, outer))) return false;
  lua_pushvalue(L, outer);
  context_enter(L, rt);
  promise_new_plain(L, rt);
  push_error(L, rt, "ClosedError", "the realm of this function is closed");
  promise_reject(L, rt, lua_gettop(L) - 1);
  return true;
}
