#include "callers.h"

#include "../async/resumption.h"
#include "../async/scope.h"
#include "../base/stack_walk.h"
#include "../failure/frames.h"
#include "../promise/reaction_list.h"
#include "../sync/group.h"
#include "steps.h"

#define CALLED "called from"

void callers_add_suspended(lua_State *L, Runtime *rt, CallerWalk *walk, lua_State *thread,
                           const char *heading) {
  lua_State *inner = relayed_thread(thread);
  if (inner != NULL) callers_add_suspended(L, rt, walk, inner, heading);
  walk->add_thread(L, rt, walk, thread, 0, inner != NULL ? RESUMED : heading);
}

void callers_add_resumers(lua_State *L, Runtime *rt, CallerWalk *walk, const lua_State *thread) {
  for (const Resumption *each = resumption_of(rt, thread); each; each = resumption_outside(each))
    walk->add_thread(L, rt, walk, each->resumer, 0, RESUMED);
}

/* [-0, +0, m] */
static void add_top_level(lua_State *L, Runtime *rt, CallerWalk *walk) {
  const char *heading = AWAITED;
  for (const Resumption *each = resumption_of_loop(rt); each; each = resumption_outside(each)) {
    if (each->resumer == rt->main_thread) break;
    walk->add_thread(L, rt, walk, each->resumer, 0, heading);
    heading = RESUMED;
  }
  walk->add_thread(L, rt, walk, rt->main_thread, top_level_start(rt), heading);
}

static bool is_awaiter(const Node *node) {
  return node->role == ROLE_RESUME || node->kind == KIND_WAKER || node->kind == KIND_SCOPE_PROMISE;
}

/* [-0, +1, -] Pushes a pending promise's oldest await, or else its oldest reaction, or else nil. */
static const Node *push_main_reaction(lua_State *L, Index promise, int limit) {
  const Node *found = NULL;
  lua_pushnil(L);
  if (node_at(L, promise)->reactions == REACTIONS_NONE) return found;
  reactions_push_newest(L, promise);
  for (const Node *node; (node = node_at(L, -1)) != NULL; replace_with_slot(L, REACTION_NEXT)) {
    if (limit-- == 0) break;
    if (node->role == ROLE_NONE) continue;
    if (found != NULL && is_awaiter(found) && !is_awaiter(node)) continue;
    found = node;
    lua_copy(L, -1, -2);
  }
  lua_pop(L, 1);
  return found;
}

/* [-1, +1, m] Replaces a reaction with the promise that it will settle, adding any frames. */
static void pass_through(lua_State *L, Runtime *rt, CallerWalk *walk, const Node *reaction) {
  if (reaction->kind == KIND_WAKER) add_top_level(L, rt, walk);
  lua_State *thread = reaction->role == ROLE_RESUME ? call_thread(L, lua_gettop(L)) : NULL;
  if (thread != NULL) callers_add_suspended(L, rt, walk, thread, AWAITED);
  if (reaction->kind == KIND_WATCHER) {
    replace_with_slot(L, WATCHER_GROUP);
    replace_with_user_value(L, GROUP_SCOPE);
    replace_with_user_value(L, SCOPE_PROMISE);
  } else {
    replace_with_promise_of_job(L);
  }
}

/* [-1, +1, -] Nobody may await a promise, while somebody awaits the scope that it is in. */
static void replace_with_promise_of_scope(lua_State *L, const Runtime *rt) {
  node_push_context(L, rt, lua_gettop(L));
  if (replace_with_user_value(L, CONTEXT_SCOPE) != LUA_TNIL)
    replace_with_user_value(L, SCOPE_PROMISE);
  lua_replace(L, -2);
}

bool note_visit(lua_State *L, Index visited, Index value) {
  lua_pushvalue(L, value);
  bool is_new = lua_rawget(L, visited) == LUA_TNIL;
  lua_pop(L, 1);
  lua_pushvalue(L, value);
  lua_pushboolean(L, true);
  lua_rawset(L, visited);
  return is_new;
}

void callers_add_awaiters(lua_State *L, Runtime *rt, CallerWalk *walk) {
  Index promise = lua_gettop(L);
  Index visited = promise + 1;
  lua_newtable(L);
  for (int links = 0; links < walk->limit; links++) {
    if (!test_type(L, rt, promise, TYPE_PROMISE) || !note_visit(L, visited, promise)) break;
    const Node *reaction = push_main_reaction(L, promise, walk->limit);
    if (reaction != NULL) {
      pass_through(L, rt, walk, reaction);
    } else {
      lua_copy(L, promise, -1);
      replace_with_promise_of_scope(L, rt);
    }
    lua_replace(L, promise);
  }
  lua_settop(L, promise - 1);
}

/* [-0, +1, -] Pushes the promise of the outermost call of an activation. */
static void push_promise_of(lua_State *L, const Activation *active) {
  lua_pushvalue(active->resumer, active->index - active->delegators);
  lua_xmove(active->resumer, L, 1);
  replace_with_promise_of_job(L);
}

void callers_add_running(lua_State *L, Runtime *rt, CallerWalk *walk) {
  callers_add_resumers(L, rt, walk, L);
  for (const Activation *active = enclosing_call(L, rt); active != NULL; active = active->outer) {
    for (int below = 1; below <= active->delegators && below <= walk->limit; below++)
      callers_add_suspended(L, rt, walk, call_thread(active->resumer, active->index - below),
                            CALLED);
    if (active->queue != NULL) {
      push_promise_of(L, active);
      callers_add_awaiters(L, rt, walk);
      return;
    }
    walk->add_thread(L, rt, walk, active->resumer, 0, CALLED);
    callers_add_resumers(L, rt, walk, active->resumer);
    if (active->outer == NULL) return;
    if (base_thread(rt, active->outer->thread) != base_thread(rt, active->resumer)) return;
  }
}
