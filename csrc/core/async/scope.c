#include "scope.h"

#include "../base/repair_list.h"
#include "../promise/reaction.h"
#include "../timer/task.h"
#include "member.h"
#include "scope_work.h"
#include "thread_list.h"

/* Most scopes are brief and have one or two members, so their tables are used again. */
#define SMALL_TABLE 2
#define MAX_SPARE_TABLES 256

static bool has_passed_on(const Scope *scope) {
  return scope != NULL && scope->is_finished && !scope->is_cancelled;
}

/* Each scope on the way is pointed at its grandparent, so that long chains do not stay long. */
Scope *scope_find_owner(lua_State *L) {
  while (has_passed_on(lua_touserdata(L, -1))) {
    lua_getiuservalue(L, -1, SCOPE_PARENT);
    if (has_passed_on(lua_touserdata(L, -1))) {
      lua_getiuservalue(L, -1, SCOPE_PARENT);
      lua_setiuservalue(L, -3, SCOPE_PARENT);
    }
    lua_remove(L, -2);
  }
  return lua_touserdata(L, -1);
}

void scope_push_root(lua_State *L, Runtime *rt) {
  context_push_part(L, rt, CONTEXT_SCOPE);
  if (!lua_isnil(L, -1)) replace_with_user_value(L, SCOPE_ROOT);
}

/* [-0, +1, m] */
static void push_small_table(lua_State *L, Runtime *rt) {
  if (rt->spare_table_count == 0) {
    lua_createtable(L, SMALL_TABLE, 0);
    return;
  }
  push_root(L, rt, ROOT_SPARE_TABLES);
  lua_rawgeti(L, -1, rt->spare_table_count);
  lua_pushboolean(L, false);
  lua_rawseti(L, -3, rt->spare_table_count--);
  lua_replace(L, -2);
}

/* [-0, +0, m] Takes the table of a scope that will never have a member again. */
static void release_table(lua_State *L, Runtime *rt, Index index, Scope *scope) {
  if (scope->members.count == 0 && scope->members.used <= SMALL_TABLE &&
      rt->spare_table_count < MAX_SPARE_TABLES) {
    push_root(L, rt, ROOT_SPARE_TABLES);
    lua_getiuservalue(L, index, SCOPE_MEMBERS);
    lua_rawseti(L, -2, rt->spare_table_count + 1);
    rt->spare_table_count++;
    lua_pop(L, 1);
  }
  scope->members = (SlotMap){0};
  clear_user_value(L, index, SCOPE_MEMBERS);
}

Scope *scope_new_endless(lua_State *L, Runtime *rt) {
  reserve_stack(L, 0);
  Scope *scope = push_object(L, rt, TYPE_SCOPE, sizeof *scope, SCOPE_LISTENERS);
  scope->work = 1;
  push_small_table(L, rt);
  lua_setiuservalue(L, -2, SCOPE_MEMBERS);
  return scope;
}

Scope *scope_new(lua_State *L, Runtime *rt) {
  Scope *scope = scope_new_endless(L, rt);
  context_init_inside(L, rt, &scope->context);
  scope->may_have_parent =
      member_new(L, rt, KIND_SCOPE_PROMISE)->context_slot != CONTEXT_IS_DEFAULT;
  Index promise = lua_gettop(L);
  slot_store(L, promise, PROMISE_SCOPE, promise - 1);
  lua_setiuservalue(L, promise - 1, SCOPE_PROMISE);
  if (rt->context->scope != NULL) {
    scope_push_root(L, rt);
    lua_setiuservalue(L, promise - 1, SCOPE_ROOT);
  }
  return scope;
}

void scope_begin(lua_State *L, Runtime *rt, Index index) {
  Scope *scope = lua_touserdata(L, index);
  if (UNLIKELY(scope->is_hidden)) add_to_root_set(L, rt, ROOT_SCRIPT_SCOPES, index);
  if (!scope->may_have_parent) return;
  Index promise = push_user_value(L, index, SCOPE_PROMISE);
  const Context *context = node_push_context(L, rt, promise);
  if (context->scope != NULL) {
    context_count_work(L, rt, promise + 1, context, 1);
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

static bool is_plain(const Context *context) {
  return !context->has_locals && !context->has_label;
}

void scope_enter(lua_State *L, Runtime *rt, Index scope) {
  const Context *own = lua_touserdata(L, scope);
  bool is_alike =
      own->realm == rt->context->realm && ((is_plain(own) && is_plain(rt->context)) ||
                                           context_differs_only_in(L, rt, scope, CONTEXT_SCOPE));
  lua_pushvalue(L, scope);
  if (is_alike)
    context_enter(L, rt);
  else
    context_change(L, rt, CONTEXT_SCOPE);
}

void scope_new_root(lua_State *L, Runtime *rt) {
  Scope *scope = scope_new_endless(L, rt);
  scope->is_hidden = scope->is_root = scope->has_result = true;
  set_user_value(L, lua_gettop(L), SCOPE_ROOT, lua_gettop(L));
}

/* [-0, +0, m] */
static void cancel_deadline(lua_State *L, Runtime *rt, Index scope) {
  if (lua_getiuservalue(L, scope, SCOPE_TIMER) != LUA_TNIL) {
    clear_user_value(L, scope, SCOPE_TIMER);
    task_cancel(L, rt, lua_gettop(L));
  }
  lua_pop(L, 1);
}

/* The scope ends in a job of its own, so that a deep nest of them costs no C stack. */
void scope_end_unwinding(lua_State *L, Runtime *rt, Index index) {
  Scope *scope = lua_touserdata(L, index);
  reserve_stack(L, 0);
  if (scope->awaits_members) {
    int note = repair_note(L, rt, push_user_value(L, index, SCOPE_PROMISE));
    job_enqueue(L, rt, lua_gettop(L));
    repair_dismiss(rt, note);
    scope->awaits_members = false;
    lua_pop(L, 1);
  }
  cancel_deadline(L, rt, index);
}

void scope_append_members(lua_State *L, Index scope, Index list, int *count) {
  const SlotMap *members = &((Scope *)lua_touserdata(L, scope))->members;
  slot_map_append_to(L, members, push_user_value(L, scope, SCOPE_MEMBERS), list, count);
  lua_pop(L, 1);
}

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

/* [-0, +0, m] `heir` may be nil. No member keeps its old place, even if memory runs out on the way.
 */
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
  if (has_passed_on(owner)) {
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
  cancel_deadline(L, rt, index);
  if (UNLIKELY(scope->has_loose_members)) members_recall(L, rt, scope);
  if (scope->is_crowded) thread_list_add_members(L, rt, index);
  scope->awaits_members = scope->is_cancelled && scope->members.count > 0;
  if (scope->awaits_members) return;
  scope->is_finished = true;
  if (!scope->is_cancelled) {
    if (scope->members.count > 0 || scope->may_have_parent) pass_members_on(L, index, scope);
    release_table(L, rt, index, scope);
  }
  /* Its context would keep the scope before it alive, and so on back. */
  clear_user_value(L, index, SCOPE_PROMISE);
  slot_take(L, promise, JOB_INPUT);
  promise_settle(L, rt, promise, node_at(L, promise)->input);
  scope_count_ending(L, rt, index, scope);
}

bool scope_push_cancellation(lua_State *L, Index scope) {
  lua_pushvalue(L, scope);
  const Scope *owner = scope_find_owner(L);
  if (owner != NULL && owner->is_cancelled) return replace_with_user_value(L, SCOPE_FAILURE);
  lua_pop(L, 1);
  return false;
}
