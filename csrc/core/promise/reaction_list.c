#include "reaction_list.h"

/* A search of this many nodes is quicker than an index. */
#define SHORT_SEARCH 8

/*
 * An index never loses a key, since Lua rehashes on nearly every change of a table that stays full.
 * Its keys are addresses, which keep nothing alive, and it is dropped after as many removals as it
 * began with nodes.
 */
enum { INDEX_NEWEST = 1, INDEX_REMOVALS_LEFT };

static bool is_indexed(lua_State *L, Index promise) {
  return node_at(L, promise)->reactions == REACTIONS_INDEXED;
}

void reactions_push_newest(lua_State *L, Index promise) {
  if (slot_get(L, promise, PROMISE_REACTIONS) != LUA_TTABLE) return;
  lua_rawgeti(L, -1, INDEX_NEWEST);
  lua_replace(L, -2);
}

/* [-0, +0, -] */
static void set_newest(lua_State *L, Index promise, Index reaction) {
  if (!is_indexed(L, promise)) {
    slot_store(L, promise, PROMISE_REACTIONS, reaction);
    return;
  }
  slot_get(L, promise, PROMISE_REACTIONS);
  lua_pushvalue(L, reaction);
  lua_rawseti(L, -2, INDEX_NEWEST);
  lua_pop(L, 1);
}

/* [-0, +0, m] Only a new entry can allocate. */
static void set_newer(lua_State *L, Index promise, Index reaction, Index newer) {
  if (!is_indexed(L, promise) || lua_isnil(L, reaction)) return;
  slot_get(L, promise, PROMISE_REACTIONS);
  if (lua_isnil(L, newer))
    lua_pushboolean(L, false);
  else
    lua_pushvalue(L, newer);
  lua_rawsetp(L, -2, node_at(L, reaction));
  lua_pop(L, 1);
}

bool reactions_are_none(lua_State *L, Index promise) {
  reactions_push_newest(L, promise);
  bool is_empty = lua_isnil(L, -1);
  lua_pop(L, 1);
  return is_empty;
}

/* An operation or a combinator may also be loose while only others that are loose wait for it. */
static bool may_be_loose(const Node *promise) {
  if (promise->role == ROLE_ASIDE || promise->role == ROLE_COLLECT) return true;
  return promise->kind == KIND_OPERATION && !promise->is_enrolled &&
         promise->context_slot != CONTEXT_IS_DEFAULT;
}

void reactions_add_further(lua_State *L, Index promise) {
  Index reaction = lua_gettop(L);
  reactions_push_newest(L, promise);
  if (UNLIKELY(lua_isnil(L, -1) || may_be_loose(node_at(L, promise)))) {
    Runtime *rt = runtime_find(L);
    promise_state(rt)->upcalls.promise_wanted(L, rt, promise);
  }
  set_newer(L, promise, reaction + 1, reaction);
  slot_set(L, reaction, REACTION_NEXT);
  set_newest(L, promise, reaction);
  if (!is_indexed(L, promise)) node_at(L, promise)->reactions = REACTIONS_MANY;
  lua_pop(L, 1);
}

void reactions_reverse(lua_State *L, Index promise) {
  lua_pushnil(L);
  Index reversed = lua_gettop(L);
  Index rest = reversed + 1;
  reactions_push_newest(L, promise);
  while (!lua_isnil(L, rest)) {
    slot_get(L, rest, REACTION_NEXT);
    slot_store(L, rest, REACTION_NEXT, reversed);
    lua_copy(L, rest, reversed);
    lua_replace(L, rest);
  }
  lua_pop(L, 1);
}

/* [-0, +1, -] Searches at most `limit` nodes, and pushes the one before `reaction`, or else nil. */
static bool search_for_newer(lua_State *L, Index promise, Index reaction, size_t limit) {
  lua_pushnil(L);
  reactions_push_newest(L, promise);
  for (; limit > 0 && !lua_rawequal(L, -1, reaction); limit--) {
    lua_copy(L, -1, -2);
    replace_with_slot(L, REACTION_NEXT);
  }
  lua_pop(L, 1);
  return limit > 0;
}

/* [-1, +0, m] Fills the empty table on top, and makes it the list's index. */
static void build_index(lua_State *L, Index promise) {
  Index index = lua_gettop(L);
  Index newer = slot_push(L, promise, PROMISE_REACTIONS);
  lua_Integer count = 1;
  lua_pushvalue(L, newer);
  lua_rawseti(L, index, INDEX_NEWEST);
  for (; slot_get(L, newer, REACTION_NEXT) != LUA_TNIL; lua_replace(L, newer), count++) {
    lua_pushvalue(L, newer);
    lua_rawsetp(L, index, node_at(L, newer + 1));
  }
  lua_pushinteger(L, count);
  lua_rawseti(L, index, INDEX_REMOVALS_LEFT);
  lua_settop(L, index);
  slot_set(L, promise, PROMISE_REACTIONS);
  node_at(L, promise)->reactions = REACTIONS_INDEXED;
}

/* [-0, +0, -] */
static void count_removal(lua_State *L, Index promise) {
  Index index = slot_push(L, promise, PROMISE_REACTIONS);
  lua_rawgeti(L, index, INDEX_REMOVALS_LEFT);
  lua_Integer left = lua_tointeger(L, -1) - 1;
  lua_pushinteger(L, left);
  lua_rawseti(L, index, INDEX_REMOVALS_LEFT);
  if (left == 0) {
    lua_rawgeti(L, index, INDEX_NEWEST);
    slot_set(L, promise, PROMISE_REACTIONS);
    node_at(L, promise)->reactions = REACTIONS_MANY;
  }
  lua_settop(L, index - 1);
}

static bool is_listed(lua_State *L, Index promise, Index reaction) {
  return node_at(L, promise)->outcome == OUTCOME_PENDING &&
         node_at(L, reaction)->input == OUTCOME_PENDING;
}

bool reactions_prepare_removal(lua_State *L, Index promise, Index reaction) {
  Index top = lua_gettop(L);
  if (is_listed(L, promise, reaction) && !is_indexed(L, promise) &&
      !search_for_newer(L, promise, reaction, SHORT_SEARCH)) {
    lua_createtable(L, INDEX_REMOVALS_LEFT, 0);
    if (is_listed(L, promise, reaction) && !is_indexed(L, promise)) build_index(L, promise);
  }
  lua_settop(L, top);
  return is_listed(L, promise, reaction);
}

/* [-0, +1, -] Pushes the node before `reaction`, or nil, and empties its entry in the index. */
static void take_newer(lua_State *L, Index promise, Index reaction) {
  if (!is_indexed(L, promise)) {
    search_for_newer(L, promise, reaction, SIZE_MAX);
    return;
  }
  Index index = slot_push(L, promise, PROMISE_REACTIONS);
  if (lua_rawgetp(L, index, node_at(L, reaction)) == LUA_TUSERDATA) {
    lua_pushboolean(L, false);
    lua_rawsetp(L, index, node_at(L, reaction));
  } else {
    lua_pushnil(L);
  }
  lua_replace(L, index);
  lua_settop(L, index);
}

void reactions_remove(lua_State *L, Index promise, Index reaction) {
  Index newer = lua_gettop(L) + 1;
  Index older = newer + 1;
  take_newer(L, promise, reaction);
  slot_take(L, reaction, REACTION_NEXT);
  node_at(L, reaction)->input = OUTCOME_NO_VALUE;
  set_newer(L, promise, older, newer);
  if (!lua_isnil(L, newer)) {
    slot_store(L, newer, REACTION_NEXT, older);
  } else {
    Node *node = node_at(L, promise);
    if (lua_isnil(L, older)) node->reactions = REACTIONS_NONE;
    if (lua_isnil(L, older) && node->role == ROLE_ASIDE) reactions_mark_loose(node);
    set_newest(L, promise, older);
  }
  if (is_indexed(L, promise)) count_removal(L, promise);
  lua_pop(L, 2);
}
