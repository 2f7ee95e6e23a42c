#include "pool.h"

#include "../base/ledger.h"
#include "activation.h"

#define MIN_ENTRY_LIMIT 64
#define CROWD 64

/* [-0, +0, m] Copies the threads that were not collected to the table on top, and counts them. */
static lua_Integer copy_live_threads(lua_State *L, const Runtime *rt) {
  lua_Integer live = 0;
  push_root(L, rt, ROOT_THREADS);
  for (lua_Integer i = 1; i <= async_state(rt)->thread_entries; i++) {
    if (lua_rawgeti(L, -1, i) == LUA_TNIL)
      lua_pop(L, 1);
    else
      lua_rawseti(L, -3, ++live);
  }
  lua_pop(L, 1);
  return live;
}

/* [-0, +0, m] */
static void compact_threads(lua_State *L, Runtime *rt) {
  push_weak_table(L, "v");
  lua_Integer live = copy_live_threads(L, rt);
  set_root(L, rt, ROOT_THREADS);
  edit_async_state(rt)->thread_entries = live;
  edit_async_state(rt)->thread_entry_limit = 2 * live;
}

/* [-0, +0, m] */
static void add_thread(lua_State *L, Runtime *rt) {
  push_root(L, rt, ROOT_THREADS);
  lua_pushvalue(L, -2);
  lua_rawseti(L, -2, async_state(rt)->thread_entries + 1);
  edit_async_state(rt)->thread_entries++;
  lua_pop(L, 1);
}

/* [-0, +0, m] */
static void note_crowded_scope(lua_State *L, Runtime *rt) {
  push_root(L, rt, ROOT_CROWDED_SCOPES);
  context_push_part(L, rt, CONTEXT_SCOPE);
  lua_pushboolean(L, true);
  lua_rawset(L, -3);
  lua_pop(L, 1);
  current_context(rt)->scope->is_crowded = true;
}

/* [-0, +0, m] Lists the new coroutine on top, unless `call` is about to join a crowded scope. */
static void list_new_thread(lua_State *L, Runtime *rt, Node *call) {
  const Scope *scope = current_context(rt)->scope;
  if (call != NULL && scope != NULL && scope->members.count >= CROWD) {
    if (!scope->is_crowded) note_crowded_scope(L, rt);
    call->has_unlisted_thread = true;
    return;
  }
  if (async_state(rt)->thread_entries > async_state(rt)->thread_entry_limit + MIN_ENTRY_LIMIT)
    compact_threads(L, rt);
  add_thread(L, rt);
}

lua_State *pool_push_new_thread(lua_State *L, Runtime *rt, Node *call) {
  if (++edit_async_state(rt)->threads_made % POOL_LIMIT == 0) {
    AccountId payer = ledger_suspend(rt);
    async_state(rt)->calls_piled_up(L, rt);
    ledger_resume(rt, payer);
  }
  lua_State *thread = lua_newthread(L);
  luaL_checkstack(L, LUA_MINSTACK / 2, NULL);
  AccountId payer = ledger_suspend(rt);
  list_new_thread(L, rt, call);
  ledger_resume(rt, payer);
  return thread;
}

void pool_list_late(lua_State *L, Runtime *rt, Node *call) {
  add_thread(L, rt);
  call->has_unlisted_thread = false;
}

/* [-0, +2, -] Pushes a member and its coroutine. Returns the member if that is unlisted. */
static Node *push_unlisted(lua_State *L, Index members, int position) {
  lua_rawgeti(L, members, position);
  Node *call = node_at(L, -1);
  if (call->has_unlisted_thread) return slot_get(L, -1, CALL_THREAD) == LUA_TTHREAD ? call : NULL;
  lua_pushnil(L);
  return NULL;
}

void pool_list_members(lua_State *L, Runtime *rt, Index scope) {
  Index members = lua_gettop(L) + 1;
  int count = scope_push_members(L, scope);
  for (int i = 1; i <= count; i++, lua_settop(L, members)) {
    Node *call = push_unlisted(L, members, i);
    if (call != NULL) pool_list_late(L, rt, call);
  }
  lua_pop(L, 1);
}

/* [-0, +0, m] */
static void append_unlisted(lua_State *L, Index scope, Index list) {
  Index members = lua_gettop(L) + 1;
  int count = scope_push_members(L, scope);
  for (int i = 1; i <= count; i++, lua_settop(L, members)) {
    if (push_unlisted(L, members, i)) append_to_list(L, list);
  }
  lua_pop(L, 1);
}

/* The scopes are copied first, since a finalizer might add one to the set during the walk. */
void pool_push_threads(lua_State *L, Runtime *rt) {
  Index list = lua_gettop(L) + 1;
  Index scopes = list + 1;
  lua_Integer count = 0;
  lua_newtable(L);
  copy_live_threads(L, rt);
  lua_newtable(L);
  push_root(L, rt, ROOT_CROWDED_SCOPES);
  for (lua_pushnil(L); lua_next(L, -2); lua_rawseti(L, scopes, ++count)) lua_copy(L, -2, -1);
  for (; count > 0; count--, lua_pop(L, 1)) {
    lua_rawgeti(L, scopes, count);
    append_unlisted(L, lua_gettop(L), list);
  }
  lua_settop(L, list);
}

static lua_Integer count_live_threads(lua_State *L, Runtime *rt) {
  lua_Integer live = 0;
  push_root(L, rt, ROOT_THREADS);
  for (lua_Integer i = 1; i <= async_state(rt)->thread_entries; i++) {
    live += lua_rawgeti(L, -1, i) != LUA_TNIL;
    lua_pop(L, 1);
  }
  lua_pop(L, 1);
  return live;
}

/* Half the pool is left for the threads above the fence. */
void pool_fence(Runtime *rt, bool is_fenced) {
  AsyncState *state = edit_async_state(rt);
  if (!is_fenced && !state->is_fenced) return;
  int kept = state->is_fenced ? state->idle_floor : state->idle_count;
  if (kept > POOL_LIMIT / 2) kept = POOL_LIMIT / 2;
  if (kept < state->idle_count) lua_pop(state->idle_stack, state->idle_count - kept);
  if (kept < state->idle_low_water) state->idle_low_water = kept;
  state->idle_count = kept;
  state->idle_floor = is_fenced ? kept : 0;
  state->is_fenced = is_fenced;
}

void pool_trim(lua_State *L, Runtime *rt) {
  AsyncState *state = edit_async_state(rt);
  lua_pop(state->idle_stack, state->idle_low_water);
  state->idle_count -= state->idle_low_water;
  state->idle_low_water = state->idle_count;
  if (state->idle_floor > state->idle_count) state->idle_floor = state->idle_count;
  if (state->thread_entries <= 2 * (lua_Integer)POOL_LIMIT) return;
  if (count_live_threads(L, rt) < state->thread_entries / 4) compact_threads(L, rt);
}
