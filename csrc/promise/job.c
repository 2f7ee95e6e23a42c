#include "job.h"

#include <string.h>

#include "../context/context.h"
#include "../context/ownership.h"

Node *job_new(lua_State *L, Runtime *rt, Role role, size_t size, int slots) {
  bool has_context = rt->context != NULL;
  if (has_context && slots < SLOT_CONTEXT) slots = SLOT_CONTEXT;
  Node *node = memset(lua_newuserdatauv(L, size, slots), 0, size);
  node->role = (uint8_t)role;
  if (has_context) context_capture(L, rt, node, lua_gettop(L));
  return node;
}

/* A function can be its own job, unless a tracer has to tell one such job from another. */
void job_push_callback(lua_State *L, Runtime *rt, Index callable) {
  if (rt->context == NULL && !(rt->features & FEATURE_OBSERVED) &&
      lua_type(L, callable) == LUA_TFUNCTION) {
    lua_pushvalue(L, callable);
    return;
  }
  job_new(L, rt, ROLE_CALLBACK, sizeof(Node), SLOT_HANDLER);
  set_user_value(L, lua_gettop(L), SLOT_HANDLER, callable);
}

void job_push_handler(lua_State *L, Index job) {
  const Node *node = node_at(L, job);
  if (node == NULL) {
    lua_pushvalue(L, job);
    return;
  }
  switch (node->role) {
  case ROLE_ON_BOTH:
    lua_getiuservalue(L, job, node->input == OUTCOME_REJECTED ? SLOT_EXTRA : SLOT_HANDLER);
    break;
  case ROLE_ON_FULFILLED:
  case ROLE_ON_REJECTED:
  case ROLE_FINALLY:
  case ROLE_THENABLE:
  case ROLE_CALLBACK: lua_getiuservalue(L, job, SLOT_HANDLER); break;
  default: lua_pushnil(L);
  }
}

Realm *job_push_realm(lua_State *L, Runtime *rt, Index job) {
  job_push_handler(L, job);
  if (realm_of_function(L, rt) != NULL) return lua_touserdata(L, -1);
  const Node *node = node_at(L, job);
  if (node == NULL)
    lua_pushnil(L);
  else if (node->role == ROLE_FORWARD)
    context_push(L, rt);
  else
    context_push_of(L, job);
  context_part(L, rt, CONTEXT_REALM);
  return lua_touserdata(L, -1);
}

/* [-0, +1, m] */
static Queue *push_queue_for(lua_State *L, Runtime *rt, Index job) {
  if (rt->features & FEATURE_REALMS) {
    job_push_realm(L, rt, job);
    replace_with_user_value(L, REALM_QUEUE);
  } else {
    push_root(L, rt, ROOT_DEFAULT_QUEUE);
  }
  return lua_touserdata(L, -1);
}

void job_reserve_routed(lua_State *L, Runtime *rt, Index job, uint64_t batch) {
  reserve_stack(L, 0);
  Queue *queue = push_queue_for(L, rt, job);
  if (queue->reserved_for != batch) queue->reserved = 0;
  queue->reserved_for = batch;
  queue_reserve(L, rt, lua_gettop(L), ++queue->reserved);
  lua_pop(L, 1);
}

void job_enqueue_routed(lua_State *L, Runtime *rt, Index job) {
  reserve_stack(L, 0);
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
