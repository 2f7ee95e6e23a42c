#include "call.h"

#include "../context/ownership.h"
#include "../failure/failure.h"
#include "../promise/reaction.h"

#define MAX_DEPTH 50000

/* A body's stack starts with the catcher. */
static int end_body(lua_State *L, int status, lua_KContext unused) {
  (void)unused;
  if (UNLIKELY(status != LUA_OK && status != LUA_YIELD)) {
    lua_getupvalue(L, 1, 1);
    Runtime *rt = lua_touserdata(L, -1);
    lua_pop(L, 1);
    failure_from_error(L, rt);
    ((Failure *)lua_touserdata(L, -1))->thread = NULL; /* The next call may get this coroutine. */
    Activation *active = running_call(L, rt);
    if (active != NULL) active->state = CALL_FAILED;
  }
  return lua_gettop(L) - 1;
}

/* `__close` may yield while `lua_pcallk` unwinds, which it may not while a thread is reset. */
int call_run_body(lua_State *L) {
  return end_body(L, lua_pcallk(L, lua_gettop(L) - 2, LUA_MULTRET, 1, 0, end_body), 0);
}

void call_load(lua_State *L, Runtime *rt, Index call, int n) {
  Node *node = node_at(L, call);
  lua_State *thread = push_body_thread(L, rt, node->kind != KIND_GENERATOR ? node : NULL);
  if (!lua_checkstack(thread, n + 2)) luaL_error(L, "too many arguments for an async function");
  slot_set(L, call, CALL_THREAD);
  call_note_thread(node, thread);
  lua_xmove(L, thread, n + 1);
}

void call_create(lua_State *L, Runtime *rt, Kind kind, int n) {
  Index call = lua_gettop(L) - n;
  if (context_state(rt)->has_realms && push_other_realm_of(L, rt, call))
    context_change(L, rt, CONTEXT_REALM);
  if (realm_refuses_entry(L, rt, LAUNCH_CONTEXT)) {
    lua_replace(L, call);
    lua_settop(L, call);
    return;
  }
  member_new(L, rt, kind);
  lua_insert(L, call);
  call_load(L, rt, call, n);
}

void call_create_watched(lua_State *L, Runtime *rt, Index scope, Index first, Index last,
                         Index reaction) {
  reserve_stack(L, last - first);
  if (lua_touserdata(L, scope) != current_context(rt)->scope) scope_enter(L, rt, scope);
  for (Index value = first; value <= last; value++) lua_pushvalue(L, value);
  call_create(L, rt, KIND_CALL, last - first);
  reaction_attach(L, rt, lua_gettop(L), reaction);
}

void call_check_depth(lua_State *L, const Runtime *rt) {
  if (async_state(rt)->active != NULL && async_state(rt)->active->depth >= MAX_DEPTH) {
    luaL_error(L, "stack overflow (more than %d nested async calls)", MAX_DEPTH);
  }
}
