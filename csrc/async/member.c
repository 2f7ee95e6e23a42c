#include "member.h"

#include <stdlib.h>

#include "../base/errors.h"
#include "scope_work.h"

static RealmMember *realm_member_at(lua_State *L, Index index) {
  INVARIANT(node_at(L, index)->needs_routing);
  return (RealmMember *)member_at(L, index);
}

/* [-0, +1, -] */
static Index push_scope_of_realm(lua_State *L, Index context) {
  lua_getiuservalue(L, context, CONTEXT_REALM);
  replace_with_user_value(L, REALM_SCOPE);
  return lua_gettop(L);
}

void member_enrol(lua_State *L, Runtime *rt, Index index) {
  Member *member = member_at(L, index);
  if (member->node.is_enrolled || member->node.context_slot == CONTEXT_IS_DEFAULT) return;
  const Context *context = node_push_context(L, rt, index);
  Index top = lua_gettop(L);
  if (context->is_cancellable) {
    member->place = 0;
    if (context->is_in_realm) realm_member_at(L, index)->realm_place = 0;
    member->node.is_enrolled = true;
    if (member->node.kind != KIND_LISTENER) context_count_work(L, rt, top, context, 1);
    lua_getiuservalue(L, top, CONTEXT_SCOPE);
    if (scope_find_owner(L) != NULL) member->place = scope_add(L, top + 1, index);
  }
  if (context->is_in_realm) {
    realm_member_at(L, index)->realm_place = scope_add(L, push_scope_of_realm(L, top), index);
  }
  lua_settop(L, top - 1);
}

void member_leave(lua_State *L, Runtime *rt, Index index) {
  Member *member = member_at(L, index);
  const Context *context = node_push_context(L, rt, index);
  Index top = lua_gettop(L);
  member->node.is_enrolled = false;
  bool is_work = member->node.kind != KIND_LISTENER;
  if (is_work) slot_clear(L, index, MEMBER_WORK);
  if (member->place != 0) {
    lua_getiuservalue(L, top, CONTEXT_SCOPE);
    scope_find_owner(L);
    scope_remove(L, rt, top + 1, member->place);
    if (is_work) scope_trim(L, top + 1);
  }
  if (context->is_in_realm && realm_member_at(L, index)->realm_place != 0) {
    scope_remove(L, rt, push_scope_of_realm(L, top), realm_member_at(L, index)->realm_place);
    if (is_work) scope_trim(L, lua_gettop(L));
  }
  if (is_work) context_count_work(L, rt, top, context, -1);
  lua_settop(L, top - 1);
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
