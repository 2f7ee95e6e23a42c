#include "waiting.h"

#include "../async/activation.h"
#include "../async/pool.h"
#include "../promise/reaction_list.h"
#include "../timer/subclock.h"
#include "traceback.h"

const char *waiting_describe(lua_State *L, Runtime *rt, Index promise) {
  const Node *node = node_at(L, promise);
  if (is_one_of(node, CALL_KINDS)) return "an async call";
  if (node->kind == KIND_REQUEST) return "a generator";
  if (node->kind == KIND_SCOPE_PROMISE) return "a scope";
  if (node->kind != KIND_OPERATION) return "a promise";
  Index stop = slot_push(L, promise, OPERATION_STOP);
  const Task *timer = test_type(L, rt, stop, TYPE_TASK);
  const char *words = "an operation";
  if (timer != NULL)
    words = task_is_paused(timer) ? "a timer of a paused clock" : "a timer";
  else if (test_type(L, rt, stop, TYPE_WAITLIST))
    words = "a channel or a semaphore";
  lua_pop(L, 1);
  return words;
}

/* [-1, +0, m] Sets a field to the scope that owns the one on top, unless programs do not see it. */
static void set_visible_scope(lua_State *L, Index table, const char *field) {
  const Scope *scope = scope_find_owner(L);
  if (scope != NULL && !scope->is_hidden)
    lua_setfield(L, table, field);
  else
    lua_pop(L, 1);
}

/* [-0, +0, m] A coroutine does not know its call, but the promise that it awaits does. */
static void index_awaiters(lua_State *L, Index calls, Index promise) {
  if (node_at(L, promise)->reactions == REACTIONS_NONE) return;
  reactions_push_newest(L, promise);
  for (const Node *node; (node = node_at(L, -1)) != NULL; replace_with_slot(L, REACTION_NEXT)) {
    if (node->role != ROLE_RESUME) continue;
    lua_pushvalue(L, -1);
    lua_rawsetp(L, calls, call_thread(L, lua_gettop(L)));
  }
  lua_pop(L, 1);
}

/* [-0, +?, m] Adds to the table on top what the coroutine waits for, and in which scope. */
static void add_wait(lua_State *L, Runtime *rt, Index calls, lua_State *thread) {
  Index entry = lua_gettop(L);
  Index awaited = entry + 1;
  push_awaited(L, thread);
  bool is_pending =
      test_type(L, rt, awaited, TYPE_PROMISE) && node_at(L, awaited)->outcome == OUTCOME_PENDING;
  lua_pushstring(L, is_pending ? waiting_describe(L, rt, awaited) : "its turn");
  lua_setfield(L, entry, "waitsFor");
  if (!is_pending) return;
  lua_pushvalue(L, awaited);
  lua_setfield(L, entry, "awaited");
  if (lua_rawgetp(L, calls, thread) == LUA_TNIL) index_awaiters(L, calls, awaited);
  if (lua_rawgetp(L, calls, thread) == LUA_TNIL) return;
  lua_pushvalue(L, -1);
  lua_setfield(L, entry, "call");
  call_push_member(L, lua_gettop(L));
  if (lua_isnil(L, -1)) return;
  node_push_context(L, rt, lua_gettop(L));
  replace_with_user_value(L, CONTEXT_SCOPE);
  set_visible_scope(L, entry, "scope");
}

void waiting_push_calls(lua_State *L, Runtime *rt) {
  reserve_stack(L, 0);
  Index list = lua_gettop(L) + 1;
  Index calls = list + 1;
  Index threads = list + 2;
  lua_newtable(L);
  lua_newtable(L);
  pool_push_threads(L, rt);
  for (lua_Integer i = 1; lua_rawgeti(L, threads, i) != LUA_TNIL; i++, lua_settop(L, threads)) {
    lua_State *thread = lua_tothread(L, -1);
    if (!is_awaiting(thread)) continue;
    lua_createtable(L, 0, 4);
    lua_pushvalue(L, -1);
    lua_rawseti(L, list, (lua_Integer)lua_rawlen(L, list) + 1);
    traceback_push_of_thread(L, rt, thread, 0);
    lua_setfield(L, -2, "traceback");
    add_wait(L, rt, calls, thread);
  }
  lua_settop(L, list);
}

void waiting_push_scope_facts(lua_State *L, Runtime *rt, Index scope) {
  lua_createtable(L, 0, 2);
  Index facts = lua_gettop(L);
  lua_getiuservalue(L, scope, SCOPE_PARENT);
  set_visible_scope(L, facts, "parent");
  const Task *timer = test_type(L, rt, push_user_value(L, scope, SCOPE_TIMER), TYPE_TASK);
  if (timer != NULL) {
    lua_pushnumber(L, timer->delay);
    lua_setfield(L, facts, "timeoutMs");
  }
  lua_settop(L, facts);
}
