#include "scope_end.h"

#include "../promise/reaction.h"
#include "pool.h"
#include "scope_work.h"

void scope_push_ending(lua_State *L, Index scope) {
  lua_getiuservalue(L, scope, SCOPE_PROMISE);
  Node *promise = node_at(L, -1);
  /* A closed realm may have dropped it. It then only takes its tick. */
  if (promise->outcome == OUTCOME_PENDING) promise->role = ROLE_OF_KIND;
  ((Scope *)lua_touserdata(L, scope))->has_result = true;
}

void scope_finish(lua_State *L, Runtime *rt, Index scope, Index result) {
  scope_push_ending(L, scope);
  reaction_attach(L, rt, result, lua_gettop(L));
  lua_pop(L, 1);
}

/* [-0, +0, -] */
static void swap_members(lua_State *L, Index left, Index right) {
  Scope *a = lua_touserdata(L, left);
  Scope *b = lua_touserdata(L, right);
  SlotMap members = a->members;
  a->members = b->members;
  b->members = members;
  lua_getiuservalue(L, left, SCOPE_MEMBERS);
  lua_getiuservalue(L, right, SCOPE_MEMBERS);
  lua_setiuservalue(L, left, SCOPE_MEMBERS);
  lua_setiuservalue(L, right, SCOPE_MEMBERS);
}

/* [-0, +0, m] `heir` may be nil. No member keeps its old place, even if memory runs out. */
static void move_members(lua_State *L, Index scope, Index heir) {
  int used = ((Scope *)lua_touserdata(L, scope))->members.used;
  Index table = push_user_value(L, scope, SCOPE_MEMBERS);
  Index member = table + 1;
  for (int place = 1; place <= used; place++, lua_pop(L, 1)) {
    if (lua_rawgeti(L, table, place) == LUA_TUSERDATA) member_at(L, member)->place = 0;
  }
  for (int place = 1; place <= used && !lua_isnil(L, heir); place++, lua_settop(L, table)) {
    if (lua_rawgeti(L, table, place) != LUA_TUSERDATA) continue;
    member_at(L, member)->place = scope_add(L, heir, lua_touserdata(L, heir), member);
  }
  lua_pop(L, 1);
}

/*
 * [-0, +0, m] Gives what outlives a finished scope to the scope around it. The smaller list is the
 * one that moves, or a deep nest of scopes would move every member at every level.
 */
static void pass_members_on(lua_State *L, Index index, Scope *scope) {
  Index heir = push_user_value(L, index, SCOPE_PARENT);
  const Scope *owner = lua_touserdata(L, heir);
  if (scope_has_passed_on(owner)) {
    owner = scope_find_owner(L);
    set_user_value(L, index, SCOPE_PARENT, heir);
  }
  if (owner != NULL && owner->members.used < scope->members.count) swap_members(L, index, heir);
  if (scope->members.count > 0) move_members(L, index, heir);
  lua_pop(L, 1);
}

void scope_run_ending(lua_State *L, Runtime *rt, Index promise) {
  Index index = slot_push(L, promise, PROMISE_SCOPE);
  Scope *scope = lua_touserdata(L, index);
  scope_cancel_deadline(L, rt, index);
  if (UNLIKELY(scope->has_loose_members)) members_recall(L, rt, scope);
  if (scope->is_crowded) pool_list_members(L, rt, index);
  scope->awaits_members = scope->is_cancelled && scope->members.count > 0;
  if (scope->awaits_members) return;
  scope->is_finished = true;
  if (!scope->is_cancelled) {
    if (scope->members.count > 0 || scope->may_have_parent) pass_members_on(L, index, scope);
    scope_release_table(L, rt, index, scope);
  }
  /* Its context would keep the scope before it alive, and so on back. */
  clear_user_value(L, index, SCOPE_PROMISE);
  slot_take(L, promise, JOB_INPUT);
  promise_settle(L, rt, promise, node_at(L, promise)->input);
  scope_count_ending(L, rt, index, scope);
}
