#include "activation.h"

#include "../failure/failure.h"

lua_State *call_thread(lua_State *L, Index call) {
  slot_get(L, call, CALL_THREAD);
  lua_State *thread = lua_tothread(L, -1);
  lua_pop(L, 1);
  return thread;
}

void call_abandon(lua_State *L, Index call) {
  lua_State *thread = call_thread(L, call);
  if (!is_awaiting(thread)) thread = NULL;
  while (thread != NULL) {
    lua_State *inner = relayed_thread(thread);
    lua_settop(thread, 0);
    thread = inner;
  }
  slot_clear(L, call, CALL_THREAD);
  call_note_thread(node_at(L, call), NULL);
}

/* [-0, +1, -] Pushes a request's generator, and says whether that is working on it. */
static bool push_generator_of(lua_State *L, Index request) {
  if (slot_get(L, request, REQUEST_GENERATOR) == LUA_TNIL) return false;
  slot_get(L, -1, GENERATOR_REQUEST);
  bool is_current = lua_rawequal(L, -1, request);
  lua_pop(L, 1);
  return is_current;
}

bool member_push_call(lua_State *L, Index member) {
  const Node *node = node_at(L, member);
  bool has_call = is_one_of(node, CALL_KINDS);
  if (node->kind == KIND_REQUEST)
    has_call = push_generator_of(L, member);
  else
    lua_pushvalue(L, member);
  if (has_call) return true;
  lua_pop(L, 1);
  lua_pushnil(L);
  return false;
}

void call_push_member(lua_State *L, Index call) {
  if (node_at(L, call)->kind == KIND_GENERATOR)
    slot_get(L, call, GENERATOR_REQUEST);
  else
    lua_pushvalue(L, call);
}

/* [-0, +0, m] */
static void enrol_scope_of(lua_State *L, Runtime *rt, const Activation *active) {
  Index call = lua_gettop(L) + 1;
  activation_push_call(L, active);
  node_push_context(L, rt, call);
  scope_enrol_late(L, rt, push_user_value(L, call + 1, CONTEXT_SCOPE));
  lua_settop(L, call - 1);
}

void calls_enrol_running(lua_State *L, Runtime *rt) {
  for (const Activation *active = async_state(rt)->active; active != NULL; active = active->outer) {
    const Scope *scope = active->context->scope;
    if (scope != NULL && scope->enrols_late) enrol_scope_of(L, rt, active);
    if (active->call->kind == KIND_GENERATOR || active->call->is_enrolled) continue;
    activation_push_call(L, active);
    member_enrol(L, rt, lua_gettop(L));
    lua_pop(L, 1);
  }
}

void calls_forget_running(Runtime *rt) {
  edit_async_state(rt)->active = NULL;
  edit_async_state(rt)->resumption = NULL;
}

void remember_failure(lua_State *L, Runtime *rt, Index failure) {
  const Activation *active = running_call(L, rt);
  if (active != NULL) active->call->has_raised = true;
  failure_remember(L, rt, failure, active != NULL);
}

int raise_failure(lua_State *L, Runtime *rt, Index failure) {
  remember_failure(L, rt, failure);
  lua_getiuservalue(L, failure, FAILURE_REASON);
  return lua_error(L);
}
