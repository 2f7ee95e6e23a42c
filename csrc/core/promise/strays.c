#include "strays.h"

#include "../context/ownership.h"
#include "job.h"

static const Slot HANDLER_SLOTS[] = {DERIVED_HANDLER, DERIVED_SECOND_HANDLER};

static int count_handlers(const Node *node) {
  if (node->role == ROLE_ON_BOTH) return 2;
  return node->role >= ROLE_ON_FULFILLED && node->role <= ROLE_FINALLY;
}

/* [-0, +1, m] Pushes the realm in which one of its handlers would run, or else its whole job. */
static const Realm *push_realm_of_part(lua_State *L, Runtime *rt, Index reaction, int part) {
  const Node *node = node_at(L, reaction);
  if (node->is_foreign && part < count_handlers(node)) {
    slot_get(L, reaction, HANDLER_SLOTS[part]);
    if (realm_of_function(L, rt) != NULL) return lua_touserdata(L, -1);
  }
  node_push_context(L, rt, reaction);
  replace_with_user_value(L, CONTEXT_REALM);
  return lua_touserdata(L, -1);
}

/* [-0, +0, m] */
static bool part_is_futile(lua_State *L, Runtime *rt, Index reaction, int part) {
  bool is_closed = push_realm_of_part(L, rt, reaction, part)->is_closed;
  lua_pop(L, 1);
  if (!is_closed || count_handlers(node_at(L, reaction)) == 0) return is_closed;
  slot_get(L, reaction, HANDLER_SLOTS[part]);
  bool is_skipped = !is_essential(L, -1);
  lua_pop(L, 1);
  return is_skipped;
}

/* Cancellation withdraws whatever is enrolled. The jobs of the other kinds help to unwind. */
static bool may_be_skipped(const Node *node) {
  enum { UNWINDING_KINDS = ONLY(KIND_SCOPE_PROMISE) | ONLY(KIND_WATCHER) | ONLY(KIND_ITEM) };
  return node->needs_routing && !node->is_enrolled && node->role != ROLE_RESUME &&
         node->role != ROLE_INTERRUPT && !is_one_of(node, UNWINDING_KINDS);
}

bool reaction_is_futile(lua_State *L, Runtime *rt, Index reaction) {
  const Node *node = node_at(L, reaction);
  return may_be_skipped(node) && part_is_futile(L, rt, reaction, 0) &&
         (count_handlers(node) < 2 || part_is_futile(L, rt, reaction, 1));
}

void reaction_drop_closed_handler(lua_State *L, Runtime *rt, Index reaction) {
  Node *node = node_at(L, reaction);
  for (int part = 0; part < 2 && count_handlers(node) == 2; part++) {
    if (!node->is_foreign || !part_is_futile(L, rt, reaction, part)) continue;
    push_function_of_closed_realm(L, rt);
    slot_set(L, reaction, HANDLER_SLOTS[part]);
  }
}

/* [-0, +0, m] Says whether the realm of that part is closed. */
static bool list_stray(lua_State *L, Runtime *rt, Index promise, Index reaction, int part) {
  Index top = lua_gettop(L);
  const Realm *realm = push_realm_of_part(L, rt, reaction, part);
  if (!realm->is_closed && realm != context_state(rt)->main_realm &&
      realm != node_context(L, rt, promise)->realm) {
    lua_getiuservalue(L, top + 1, REALM_STRAYS);
    lua_pushvalue(L, reaction);
    lua_pushvalue(L, promise);
    lua_rawset(L, -3);
  }
  lua_settop(L, top);
  return realm->is_closed;
}

/* [-0, +0, -] A quick test, which only knows of contexts that have made many promises. */
static bool shares_context(lua_State *L, Index promise, Index reaction) {
  if (node_at(L, reaction)->context_slot != CONTEXT_IN_METATABLE) return false;
  lua_getmetatable(L, promise);
  lua_getmetatable(L, reaction);
  bool is_same = lua_rawequal(L, -1, -2);
  lua_pop(L, 2);
  return is_same;
}

bool strays_note(lua_State *L, Runtime *rt, Index promise, Index reaction) {
  Node *node = node_at(L, reaction);
  if (!node->is_foreign && shares_context(L, promise, reaction)) return true;
  if (!may_be_skipped(node) && node->kind != KIND_ITEM) return true;
  luaL_checkstack(L, LUA_MINSTACK / 2, NULL);
  /* If memory runs out before it is on the promise's list, it must not seem to be there. */
  node->input = OUTCOME_NO_VALUE;
  if (count_handlers(node) == 2) list_stray(L, rt, promise, reaction, 1);
  if (!list_stray(L, rt, promise, reaction, 0) || !reaction_is_futile(L, rt, reaction)) return true;
  node_at(L, promise)->is_handled = true;
  return false;
}
