#include "rejections.h"

#include "../base/shared_tables.h"
#include "../failure/failure.h"
#include "../failure/origin.h"
#include "node.h"

#define MIN_REJECTED_LIMIT 32

/* [-0, +0, m] */
static void append_to_root(lua_State *L, Runtime *rt, Root list, lua_Integer *count, Index value) {
  push_root(L, rt, list);
  lua_pushvalue(L, value);
  lua_rawseti(L, -2, *count + 1);
  ++*count;
  lua_pop(L, 1);
}

lua_Integer rejections_skip_handled(lua_State *L, lua_Integer after, lua_Integer last) {
  lua_Integer kept = after;
  for (lua_Integer i = after + 1; i <= last; i++) {
    lua_rawgeti(L, -1, i);
    if (node_at(L, -1)->is_handled)
      lua_pop(L, 1);
    else
      lua_rawseti(L, -2, ++kept);
  }
  for (lua_Integer i = kept + 1; i <= last; i++) {
    lua_pushnil(L);
    lua_rawseti(L, -2, i);
  }
  lua_pop(L, 1);
  return kept;
}

/* [-0, +0, -] Most rejections are caught at once. A long drain must not keep them all alive. */
static void forget_handled(lua_State *L, Runtime *rt) {
  PromiseState *state = edit_promise_state(rt);
  push_root(L, rt, ROOT_REJECTED);
  state->rejected_count = rejections_skip_handled(L, 0, state->rejected_count);
  state->rejected_limit = 2 * state->rejected_count;
}

void rejections_track(lua_State *L, Runtime *rt, Index promise) {
  if (promise_state(rt)->rejected_count >= promise_state(rt)->rejected_limit + MIN_REJECTED_LIMIT)
    forget_handled(L, rt);
  append_to_root(L, rt, ROOT_REJECTED, &edit_promise_state(rt)->rejected_count, promise);
}

/* [-0, +1, m] Pushes one of the runtime's lists, and gives it an empty one instead. */
static lua_Integer take_list(lua_State *L, Runtime *rt, Root list, lua_Integer *count) {
  lua_newtable(L);
  push_root(L, rt, list);
  lua_insert(L, -2);
  set_root(L, rt, list);
  lua_Integer taken = *count;
  *count = 0;
  return taken;
}

lua_Integer rejections_take(lua_State *L, Runtime *rt) {
  edit_promise_state(rt)->rejected_limit = 0;
  return take_list(L, rt, ROOT_REJECTED, &edit_promise_state(rt)->rejected_count);
}

lua_Integer rejections_take_handled_late(lua_State *L, Runtime *rt) {
  return take_list(L, rt, ROOT_HANDLED_LATE, &edit_promise_state(rt)->handled_late_count);
}

void failure_move_to_node(lua_State *L, const Runtime *rt, Index node) {
  reserve_stack(L, 0);
  node_push_context(L, rt, node);
  failure_move(L);
}

Index rejections_push_failure(lua_State *L, const Runtime *rt, Index promise) {
  slot_get(L, promise, PROMISE_RESULT);
  failure_move_to_node(L, rt, promise);
  return lua_gettop(L);
}

void rejections_give_up(lua_State *L, Runtime *rt, Index promise, Index failure) {
  lua_pushvalue(L, promise);
  lua_pushvalue(L, failure);
  set_in_root_table(L, rt, ROOT_GIVEN_UP);
  node_at(L, promise)->is_given_up = true;
}

void rejections_handled_late(lua_State *L, Runtime *rt, Index promise) {
  append_to_root(L, rt, ROOT_HANDLED_LATE, &edit_promise_state(rt)->handled_late_count, promise);
  node_at(L, promise)->is_reported = false;
}

void rejections_track_first(lua_State *L, Runtime *rt) {
  Index older = lua_gettop(L);
  lua_Integer count = (lua_Integer)lua_rawlen(L, older);
  push_root(L, rt, ROOT_REJECTED);
  for (lua_Integer i = 1; i <= promise_state(rt)->rejected_count; i++) {
    lua_rawgeti(L, older + 1, i);
    lua_rawseti(L, older, count + i);
  }
  lua_pop(L, 1);
  set_root(L, rt, ROOT_REJECTED);
  edit_promise_state(rt)->rejected_count += count;
}

void rejections_note_site(lua_State *L, Runtime *rt, Index promise) {
  Node *node = node_at(L, promise);
  if (node->outcome == OUTCOME_PENDING) {
    lua_pushvalue(L, promise);
    lua_pushvalue(L, -2);
    set_in_root_table(L, rt, ROOT_SITES);
    node->has_site = true;
  } else if (node->outcome == OUTCOME_REJECTED) {
    slot_get(L, promise, PROMISE_RESULT);
    lua_insert(L, -2);
    failure_note_site(L, lua_gettop(L) - 1);
  }
  lua_pop(L, 1);
}

void rejections_push_site(lua_State *L, Runtime *rt, Index promise) {
  push_from_root_table(L, rt, ROOT_SITES, promise);
}

void rejections_apply_site(lua_State *L, Runtime *rt, Index promise) {
  rejections_push_site(L, rt, promise);
  rejections_note_site(L, rt, promise);
}
