/*
 * A failed await needs no search, since its failure has the frames. For code that is still running
 * or waiting, the callers are found in two ways: through the activations on the C stack, as far as
 * the last job, and from there by following each promise to whoever waits for it.
 */
#include "traceback.h"

#include "../async/resumption.h"
#include "../async/scope.h"
#include "../base/stack_walk.h"
#include "../failure/failure.h"
#include "../failure/frames.h"
#include "../promise/reaction_list.h"
#include "../promise/rejections.h"
#include "../sync/group.h"
#include "steps.h"

#define CALLED "called from"

/* [-0, +0, m] Adds a thread's frames, after those of any coroutines that it relays. */
static void add_suspended(lua_State *L, Runtime *rt, Index lines, lua_State *thread,
                          const char *heading) {
  lua_State *inner = relayed_thread(thread);
  if (inner != NULL) add_suspended(L, rt, lines, inner, heading);
  frames_add_thread(L, rt, lines, thread, 0, inner != NULL ? RESUMED : heading);
}

/* [-0, +0, m] Adds the frames of the threads that have resumed a running one. */
static void add_resumers(lua_State *L, Runtime *rt, Index lines, const lua_State *thread) {
  for (const Resumption *each = resumption_of(rt, thread); each; each = resumption_outside(each))
    frames_add_thread(L, rt, lines, each->resumer, 0, RESUMED);
}

/* [-0, +0, m] */
static void add_top_level(lua_State *L, Runtime *rt, Index lines) {
  const char *heading = AWAITED;
  for (const Resumption *each = resumption_of_loop(rt); each; each = resumption_outside(each)) {
    if (each->resumer == rt->main_thread) break;
    frames_add_thread(L, rt, lines, each->resumer, 0, heading);
    heading = RESUMED;
  }
  frames_add_thread(L, rt, lines, rt->main_thread, top_level_start(rt), heading);
}

static bool is_awaiter(const Node *node) {
  return node->role == ROLE_RESUME || node->kind == KIND_WAKER || node->kind == KIND_SCOPE_PROMISE;
}

/* [-0, +1, -] Pushes a pending promise's oldest await, or else its oldest reaction, or else nil. */
static const Node *push_main_reaction(lua_State *L, Index promise) {
  const Node *found = NULL;
  lua_pushnil(L);
  if (node_at(L, promise)->reactions == REACTIONS_NONE) return found;
  reactions_push_newest(L, promise);
  for (const Node *node; (node = node_at(L, -1)) != NULL; replace_with_slot(L, REACTION_NEXT)) {
    if (node->role == ROLE_NONE) continue;
    if (found != NULL && is_awaiter(found) && !is_awaiter(node)) continue;
    found = node;
    lua_copy(L, -1, -2);
  }
  lua_pop(L, 1);
  return found;
}

/* [-1, +1, m] Replaces a reaction with the promise that it will settle, adding any frames. */
static void pass_through(lua_State *L, Runtime *rt, Index lines, const Node *reaction) {
  if (reaction->kind == KIND_WAKER) add_top_level(L, rt, lines);
  lua_State *thread = reaction->role == ROLE_RESUME ? call_thread(L, lua_gettop(L)) : NULL;
  if (thread != NULL) add_suspended(L, rt, lines, thread, AWAITED);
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

/* [-0, +0, m] Adds a value to a set, and says whether it was new. Waits may form a cycle. */
static bool visit(lua_State *L, Index visited, Index value) {
  lua_pushvalue(L, value);
  bool is_new = lua_rawget(L, visited) == LUA_TNIL;
  lua_pop(L, 1);
  lua_pushvalue(L, value);
  lua_pushboolean(L, true);
  lua_rawset(L, visited);
  return is_new;
}

/* [-1, +0, m] Adds the frames of whatever waits for the promise on top, and so on outwards. */
static void add_awaiters(lua_State *L, Runtime *rt, Index lines) {
  Index promise = lua_gettop(L);
  Index visited = promise + 1;
  lua_newtable(L);
  while (test_type(L, rt, promise, TYPE_PROMISE) && visit(L, visited, promise)) {
    const Node *reaction = push_main_reaction(L, promise);
    if (reaction != NULL) {
      pass_through(L, rt, lines, reaction);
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

/* [-0, +0, m] Adds the callers that are still running, and then those that await them. */
static void add_callers(lua_State *L, Runtime *rt, Index lines) {
  add_resumers(L, rt, lines, L);
  for (const Activation *active = enclosing_call(L, rt); active != NULL; active = active->outer) {
    for (int below = 1; below <= active->delegators; below++)
      add_suspended(L, rt, lines, call_thread(active->resumer, active->index - below), CALLED);
    if (active->queue != NULL) {
      push_promise_of(L, active);
      add_awaiters(L, rt, lines);
      return;
    }
    frames_add_thread(L, rt, lines, active->resumer, 0, CALLED);
    add_resumers(L, rt, lines, active->resumer);
    if (active->outer == NULL) return;
    if (base_thread(rt, active->outer->thread) != base_thread(rt, active->resumer)) return;
  }
}

void traceback_push_current(lua_State *L, Runtime *rt, Index message) {
  reserve_stack(L, 0);
  lua_newtable(L);
  Index lines = lua_gettop(L);
  const char *heading = AWAITED;
  failure_push_last_raised(L, rt);
  if (message != 0 && !lua_isnil(L, -1) && failure_has_reason(L, lines + 1, message)) {
    frames_add_chain(L, rt, lines, lines + 1);
    heading = frames_heading_after(L, lines + 1);
  }
  lua_pop(L, 1);
  frames_add_thread(L, rt, lines, L, 0, heading);
  add_callers(L, rt, lines);
  frames_join(L, message != 0 && lua_isstring(L, message) ? message : 0);
}

/* [-0, +0, -] The suspended coroutine that is working on a promise, or NULL. */
static lua_State *thread_behind(lua_State *L, Index promise) {
  const Node *node = node_at(L, promise);
  if (node->outcome != OUTCOME_PENDING) return NULL;
  if (node->kind != KIND_REQUEST)
    return is_one_of(node, CALL_KINDS) ? call_thread(L, promise) : NULL;
  lua_State *thread = call_thread(L, slot_push(L, promise, REQUEST_GENERATOR));
  lua_pop(L, 1);
  return thread;
}

/* [-0, +0, m] Adds the frames of a call, after those of the calls that it is waiting for. */
static void add_waits(lua_State *L, Runtime *rt, Index lines, Index promise) {
  lua_newtable(L);
  Index chain = lua_gettop(L);
  Index link = chain + 1;
  lua_Integer count = 0;
  lua_pushvalue(L, promise);
  while (test_type(L, rt, link, TYPE_PROMISE) && visit(L, chain, link)) {
    lua_State *thread = thread_behind(L, link);
    if (thread == NULL) break;
    lua_rawseti(L, chain, ++count);
    if (!is_awaiting(thread)) break;
    push_awaited(L, thread);
  }
  for (; count > 0; count--) {
    lua_settop(L, chain);
    lua_rawgeti(L, chain, count);
    lua_State *thread = thread_behind(L, link);
    if (thread != NULL) add_suspended(L, rt, lines, thread, AWAITED);
  }
  lua_settop(L, chain - 1);
}

void traceback_push_of_promise(lua_State *L, Runtime *rt, Index promise) {
  reserve_stack(L, 0);
  if (node_at(L, promise)->outcome == OUTCOME_REJECTED) {
    failure_push_report(L, rt, rejections_push_failure(L, rt, promise), "");
    lua_remove(L, -2);
    return;
  }
  lua_newtable(L);
  Index lines = lua_gettop(L);
  if (node_at(L, promise)->outcome == OUTCOME_PENDING) {
    add_waits(L, rt, lines, promise);
    lua_pushvalue(L, promise);
    add_awaiters(L, rt, lines);
  }
  frames_join(L, 0);
}

/* [-0, +1, m] Pushes a line for a thread that has none of the user's frames. */
static void push_library_line(lua_State *L, Runtime *rt, lua_State *thread) {
  Index line = lua_gettop(L) + 1;
  lua_pushliteral(L, "(...in the library, as when map waits for the next item of its source...)");
  if (!is_awaiting(thread)) return;
  push_awaited(L, thread);
  rejections_push_site(L, rt, line + 1);
  if (lua_isstring(L, -1)) {
    lua_pushfstring(L, "%s: where the wait began", lua_tostring(L, -1));
    lua_replace(L, line);
  }
  lua_settop(L, line);
}

void traceback_push_of_thread(lua_State *L, Runtime *rt, lua_State *thread, Index message) {
  reserve_stack(L, 0);
  lua_newtable(L);
  add_suspended(L, rt, lua_gettop(L), thread, AWAITED);
  add_resumers(L, rt, lua_gettop(L), thread);
  if (lua_rawlen(L, -1) == 0) {
    push_library_line(L, rt, thread);
    lua_rawseti(L, -2, 1);
  }
  frames_join(L, message);
}
