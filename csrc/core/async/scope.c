#include "scope.h"

#include "../base/errors.h"
#include "../base/repair_list.h"
#include "../promise/job.h"
#include "../timer/task.h"

/* Most scopes are brief and have one or two members, so their tables are used again. */
#define SMALL_TABLE 2

/* Each scope on the way is pointed at its grandparent, so that the next search is shorter. */
Scope *scope_find_owner(lua_State *L) {
  while (scope_has_passed_on(lua_touserdata(L, -1))) {
    lua_getiuservalue(L, -1, SCOPE_PARENT);
    if (scope_has_passed_on(lua_touserdata(L, -1))) {
      lua_getiuservalue(L, -1, SCOPE_PARENT);
      lua_setiuservalue(L, -3, SCOPE_PARENT);
    }
    lua_remove(L, -2);
  }
  return lua_touserdata(L, -1);
}

void scope_add_work(lua_State *L) {
  for (Scope *scope; (scope = lua_touserdata(L, -1)) != NULL && scope->work++ == 0;)
    replace_with_user_value(L, SCOPE_CREATOR);
  lua_pop(L, 1);
}

void scope_push_root(lua_State *L, Runtime *rt) {
  context_push_part(L, rt, CONTEXT_SCOPE);
  if (!lua_isnil(L, -1)) replace_with_user_value(L, SCOPE_ROOT);
}

/* [-0, +1, m] */
static void push_small_table(lua_State *L, Runtime *rt) {
  if (async_state(rt)->spare_table_count == 0) {
    lua_createtable(L, SMALL_TABLE, 0);
    return;
  }
  lua_xmove(async_state(rt)->spare_tables, L, 1);
  edit_async_state(rt)->spare_table_count--;
}

void scope_release_table(lua_State *L, Runtime *rt, Index index, Scope *scope) {
  if (scope->members.count == 0 && scope->members.used <= SMALL_TABLE &&
      async_state(rt)->spare_table_count < MAX_SPARE_TABLES) {
    lua_getiuservalue(L, index, SCOPE_MEMBERS);
    lua_xmove(L, async_state(rt)->spare_tables, 1);
    edit_async_state(rt)->spare_table_count++;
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
  if (async_state(rt)->has_root_scopes) {
    scope_push_root(L, rt);
    lua_setiuservalue(L, promise - 1, SCOPE_ROOT);
  }
  return scope;
}

static bool is_plain(const Context *context) {
  return !context->has_locals && !context->has_label;
}

void scope_enter(lua_State *L, Runtime *rt, Index scope) {
  const Context *own = lua_touserdata(L, scope);
  bool is_alike = own->realm == current_context(rt)->realm &&
                  ((is_plain(own) && is_plain(current_context(rt))) ||
                   context_differs_only_in(L, rt, scope, CONTEXT_SCOPE));
  lua_pushvalue(L, scope);
  if (is_alike)
    context_enter(L, rt);
  else
    context_change(L, rt, CONTEXT_SCOPE);
}

void scope_new_root(lua_State *L, Runtime *rt) {
  Scope *scope = scope_new_endless(L, rt);
  edit_async_state(rt)->has_root_scopes = true;
  scope->is_hidden = scope->is_root = scope->has_result = true;
  set_user_value(L, lua_gettop(L), SCOPE_ROOT, lua_gettop(L));
}

void scope_cancel_deadline(lua_State *L, Runtime *rt, Index scope) {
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
  scope_cancel_deadline(L, rt, index);
}

void scope_append_members(lua_State *L, Index scope, Index list, int *count) {
  const SlotMap *members = &((Scope *)lua_touserdata(L, scope))->members;
  slot_map_append_to(L, members, push_user_value(L, scope, SCOPE_MEMBERS), list, count);
  lua_pop(L, 1);
}

int scope_push_members(lua_State *L, Index scope) {
  int count = 0;
  lua_newtable(L);
  scope_append_members(L, scope, lua_gettop(L), &count);
  members_sort(L, count);
  return count;
}

bool scope_push_cancellation(lua_State *L, Index scope) {
  lua_pushvalue(L, scope);
  const Scope *owner = scope_find_owner(L);
  if (owner != NULL && owner->is_cancelled) return replace_with_user_value(L, SCOPE_FAILURE);
  lua_pop(L, 1);
  return false;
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
  const Realm *realm = current_context(rt)->realm;
  if (!realm->is_closed || realm == ((Context *)lua_touserdata(L, outer))->realm) return false;
  lua_pushvalue(L, outer);
  context_enter(L, rt);
  promise_new(L, rt);
  push_closed_realm_error(L, rt);
  promise_reject(L, rt, lua_gettop(L) - 1);
  return true;
}
