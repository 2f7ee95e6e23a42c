#include "member.h"

#include <stdlib.h>

#include "../base/errors.h"
#include "scope_work.h"

static RealmMember *realm_member_at(lua_State *L, Index index) {
  INVARIANT(node_at(L, index)->needs_routing);
  return (RealmMember *)member_at(L, index);
}

Node *member_new_in_scope(lua_State *L, Runtime *rt, Kind kind, Index scope) {
  enum { CONTEXT_SLOT = SLOT_NUMBER(MEMBER_WORK) + 1 };
  Member *member = lua_newuserdatauv(L, member_size(rt), CONTEXT_SLOT);
  member->node = (Node){.kind = kind};
  member->serial = ++rt->serial;
  push_metatable(L, rt, TYPE_PROMISE);
  lua_setmetatable(L, -2);
  lua_pushvalue(L, scope);
  node_set_context(L, &member->node, CONTEXT_SLOT);
  return &member->node;
}

/* [-0, +1, -] */
static Index push_scope_of_realm(lua_State *L, Index context) {
  lua_getiuservalue(L, context, CONTEXT_REALM);
  replace_with_user_value(L, REALM_SCOPE);
  return lua_gettop(L);
}

/* [-0, +1, -] Pushes the scope that holds the members of a context, if it has a scope. */
HOT Scope *push_owner(lua_State *L, Index index, const Context *context) {
  lua_getiuservalue(L, index, CONTEXT_SCOPE);
  return context->scope != NULL && context->scope->is_finished ? scope_find_owner(L)
                                                               : context->scope;
}

/* [-0, +?, m] */
static void join_scopes(lua_State *L, Runtime *rt, Index index, Member *member,
                        const Context *context) {
  Index top = lua_gettop(L);
  member->place = 0;
  if (context->is_in_realm) realm_member_at(L, index)->realm_place = 0;
  member->node.is_enrolled = true;
  if (member->node.kind != KIND_LISTENER) context_count_work(L, rt, top, context, 1);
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
  if (context->is_cancellable) join_scopes(L, rt, index, member, context);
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

void member_leave(lua_State *L, Runtime *rt, Index index) {
  Member *member = member_at(L, index);
  Index top = lua_gettop(L);
  const Context *context = node_get_context(L, rt, index, &member->node);
  Index context_index = lua_gettop(L);
  bool is_work = member->node.kind != KIND_LISTENER;
  member->node.is_enrolled = false;
  if (member->place != 0) {
    leave_scope(L, rt, context_index + 1, push_owner(L, context_index, context), member->place,
                is_work);
  }
  if (context->is_in_realm && realm_member_at(L, index)->realm_place != 0) {
    Index scope = push_scope_of_realm(L, context_index);
    leave_scope(L, rt, scope, lua_touserdata(L, scope), realm_member_at(L, index)->realm_place,
                is_work);
  }
  if (is_work) {
    slot_clear(L, index, MEMBER_WORK);
    context_count_work(L, rt, context_index, context, -1);
  }
  lua_settop(L, top);
}

void member_loosen(lua_State *L, Runtime *rt, Index member, Scope *owner) {
  add_to_root_set(L, rt, ROOT_LOOSE_MEMBERS, member);
  owner->has_loose_members = true;
  slot_get(L, member, MEMBER_WORK);
  member_leave(L, rt, member);
  slot_set(L, member, MEMBER_WORK);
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

typedef struct Age {
  uint64_t serial;
  int position;
} Age;

static int compare_ages(const void *left, const void *right) {
  uint64_t a = ((const Age *)left)->serial;
  uint64_t b = ((const Age *)right)->serial;
  return (a > b) - (a < b);
}

void members_sort(lua_State *L, int count) {
  if (count < 2) return;
  Index unsorted = lua_gettop(L);
  Age *order = lua_newuserdatauv(L, (size_t)count * sizeof *order, 0);
  for (int i = 0; i < count; i++) {
    lua_rawgeti(L, unsorted, i + 1);
    order[i] = (Age){member_at(L, lua_gettop(L))->serial, i + 1};
    lua_pop(L, 1);
  }
  qsort(order, (size_t)count, sizeof *order, compare_ages);
  lua_createtable(L, count, 0);
  for (int i = 0; i < count; i++) {
    lua_rawgeti(L, unsorted, order[i].position);
    lua_rawseti(L, -2, i + 1);
  }
  lua_replace(L, unsorted);
  lua_settop(L, unsorted);
}

bool context_cancellation(lua_State *L) {
  Index index = lua_gettop(L);
  const Context *context = lua_touserdata(L, index);
  const Scope *scope = NULL;
  if (context_may_be_cancelled(context)) {
    lua_getiuservalue(L, index, CONTEXT_SCOPE);
    scope = scope_find_owner(L);
    if ((scope == NULL || !scope->is_cancelled) && context->realm->is_closed) {
      scope = lua_touserdata(L, push_scope_of_realm(L, index));
    }
  }
  bool is_cancelled = scope != NULL && scope->is_cancelled;
  if (is_cancelled) {
    replace_with_user_value(L, SCOPE_FAILURE);
    lua_replace(L, index);
  }
  lua_settop(L, is_cancelled ? index : index - 1);
  return is_cancelled;
}

bool member_push_cancellation(lua_State *L, const Runtime *rt, Index member) {
  if (node_at(L, member)->context_slot == CONTEXT_IS_DEFAULT) return false;
  node_push_context(L, rt, member);
  return context_cancellation(L);
}

bool member_is_cancelled(lua_State *L, const Runtime *rt, Index member) {
  if (!member_push_cancellation(L, rt, member)) return false;
  lua_pop(L, 1);
  return true;
}

bool realm_refuses_entry(lua_State *L, Runtime *rt, Index outer) {
  const Realm *realm = rt->context->realm;
  if (!realm->is_closed || realm == ((Context *)lua_touserdata(L, outer))->realm) return false;
  lua_pushvalue(L, outer);
  context_enter(L, rt);
  promise_new(L, rt);
  push_error(L, rt, "ClosedError", "the realm of this function is closed");
  promise_reject(L, rt, lua_gettop(L) - 1);
  return true;
}
