#include "job.h"

#include <string.h>

#include "../context/ownership.h"

Node *job_new(lua_State *L, Runtime *rt, Kind kind, size_t size, Slot last_slot) {
  bool has_context = current_context(rt) != context_state(rt)->default_context;
  int slots = SLOT_NUMBER(last_slot) + has_context;
  Node *node = memset(lua_newuserdatauv(L, size, slots), 0, size);
  *node = (Node){.kind = kind, .role = ROLE_OF_KIND};
  if (has_context) {
    context_push(L, rt);
    node_set_context(L, node, slots);
  }
  return node;
}

void job_push_callback(lua_State *L, Runtime *rt, Index callable) {
  Node *node = job_new(L, rt, KIND_CALLBACK, sizeof *node, CALLBACK_CALLABLE);
  slot_store(L, lua_gettop(L), CALLBACK_CALLABLE, callable);
  job_note_handler(L, rt, node, callable);
}

/* [-1, +0, -] */
static void set_function_context(lua_State *L, Runtime *rt) {
  edit_promise_state(rt)->function_context = lua_touserdata(L, -1);
  set_root(L, rt, ROOT_FUNCTION_CONTEXT);
}

/* [-0, +0, m] */
static bool can_be_bare_job(lua_State *L, Runtime *rt, Index callable) {
  return (current_context(rt) == promise_state(rt)->function_context ||
          promise_state(rt)->function_jobs == 0) &&
         !current_context(rt)->is_in_realm && lua_isfunction(L, callable) &&
         !(context_state(rt)->has_realms && is_of_another_realm(L, rt, callable)) &&
         default_queue_is_open(rt);
}

void job_enqueue_callback(lua_State *L, Runtime *rt, Index callable) {
  if (!can_be_bare_job(L, rt, callable)) {
    job_push_callback(L, rt, callable);
    job_enqueue(L, rt, lua_gettop(L));
    lua_pop(L, 1);
    return;
  }
  if (current_context(rt) != promise_state(rt)->function_context) {
    context_push(L, rt);
    set_function_context(L, rt);
  }
  lua_pushvalue(L, callable);
  job_enqueue_function(L, rt);
}

void job_forget_function_context(lua_State *L, Runtime *rt) {
  if (promise_state(rt)->function_jobs > 0) return;
  push_root(L, rt, ROOT_DEFAULT_CONTEXT);
  set_function_context(L, rt);
}

/* The slot of the function that the node calls as a job, or 0. */
static Slot handler_slot(const Node *node) {
  if (node->kind == KIND_CALLBACK) return CALLBACK_CALLABLE;
  if (node->kind == KIND_THENABLE) return THENABLE_METHOD;
  if (node->role == ROLE_ON_BOTH && node->input == OUTCOME_REJECTED) return DERIVED_SECOND_HANDLER;
  return node->role >= ROLE_ON_FULFILLED && node->role <= ROLE_FINALLY ? DERIVED_HANDLER : 0;
}

void job_push_handler(lua_State *L, Index job) {
  const Node *node = node_at(L, job);
  if (node == NULL)
    lua_pushvalue(L, job);
  else if (handler_slot(node) != 0)
    slot_get(L, job, handler_slot(node));
  else
    lua_pushnil(L);
}

bool is_of_another_realm(lua_State *L, Runtime *rt, Index callable) {
  if (!push_other_realm_of(L, rt, callable)) return false;
  lua_pop(L, 1);
  return true;
}

/* As in V8, a reaction with no handler belongs to the realm that settles its promise. */
Realm *job_push_realm(lua_State *L, Runtime *rt, Index job) {
  const Node *node = node_at(L, job);
  if (node == NULL || !node->needs_routing) {
    push_root(L, rt, ROOT_MAIN_REALM);
    return context_state(rt)->main_realm;
  }
  if (node->is_foreign && handler_slot(node) != 0) {
    slot_get(L, job, handler_slot(node));
    if (realm_of_function(L, rt) != NULL) return lua_touserdata(L, -1);
  }
  if (node->role == ROLE_FORWARD)
    context_push(L, rt);
  else
    node_push_context(L, rt, job);
  replace_with_user_value(L, CONTEXT_REALM);
  return lua_touserdata(L, -1);
}

/* [-0, +1, m] */
static Queue *push_queue_for(lua_State *L, Runtime *rt, Index job) {
  luaL_checkstack(L, LUA_MINSTACK / 2, NULL);
  job_push_realm(L, rt, job);
  replace_with_user_value(L, REALM_QUEUE);
  return lua_touserdata(L, -1);
}

void job_reserve(lua_State *L, Runtime *rt, Index job, uint64_t batch) {
  Queue *queue = push_queue_for(L, rt, job);
  if (queue->reserved_for != batch) queue->reserved = 0;
  queue->reserved_for = batch;
  queue_reserve(L, rt, lua_gettop(L), ++queue->reserved);
  lua_pop(L, 1);
}

void job_enqueue_routed(lua_State *L, Runtime *rt, Index job) {
  push_queue_for(L, rt, job);
  queue_push(L, rt, lua_gettop(L), job);
  lua_pop(L, 1);
}

static int call_essential(lua_State *L) {
  lua_pushvalue(L, lua_upvalueindex(2));
  lua_insert(L, 1);
  lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
  return lua_gettop(L);
}

void make_essential(lua_State *L, Runtime *rt) {
  push_closure(L, rt, call_essential, 1);
}

bool is_essential(lua_State *L, int handler) {
  return lua_tocfunction(L, handler) == call_essential;
}

void job_enqueue_own(lua_State *L, Runtime *rt) {
  enum { CONTEXT_SLOT = SLOT_NUMBER(CALLBACK_CALLABLE) + 1 };
  make_essential(L, rt);
  Node *node = lua_newuserdatauv(L, sizeof *node, CONTEXT_SLOT);
  *node = (Node){.kind = KIND_CALLBACK, .role = ROLE_OF_KIND};
  lua_insert(L, -3);
  slot_set(L, -3, CALLBACK_CALLABLE);
  node_set_context(L, node, CONTEXT_SLOT);
  job_enqueue(L, rt, lua_gettop(L));
  lua_pop(L, 1);
}
