/*
 * A failed await needs no search, since its failure has the frames. For code that is still running
 * or waiting, `callers.h` finds them.
 */
#include "traceback.h"

#include <limits.h>

#include "../async/activation.h"
#include "../failure/failure.h"
#include "../failure/frames.h"
#include "../promise/rejections.h"
#include "callers.h"

static void add_lines_of_thread(lua_State *L, Runtime *rt, CallerWalk *walk, lua_State *thread,
                                int level, const char *heading) {
  frames_add_thread(L, rt, *(Index *)walk->data, thread, level, heading);
}

/* A walk that adds to the lines at the index which it is given the address of. */
#define WALK_INTO(lines) (&(CallerWalk){add_lines_of_thread, INT_MAX, lines})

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
  callers_add_running(L, rt, WALK_INTO(&lines));
  frames_join(L, message != 0 && lua_isstring(L, message) ? message : 0);
}

void traceback_push_sampled(lua_State *L, Runtime *rt, int level, int limit) {
  lua_newtable(L);
  Index lines = lua_gettop(L);
  frames_add_thread(L, rt, lines, L, level, AWAITED);
  callers_add_running(L, rt, &(CallerWalk){add_lines_of_thread, limit, &lines});
  frames_join(L, 0);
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
  while (test_type(L, rt, link, TYPE_PROMISE) && note_visit(L, chain, link)) {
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
    if (thread != NULL) callers_add_suspended(L, rt, WALK_INTO(&lines), thread, AWAITED);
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
    callers_add_awaiters(L, rt, WALK_INTO(&lines));
  }
  frames_join(L, 0);
}

/* [-0, +1, m] Pushes a line for a thread that has none of the user's frames. */
static void push_library_line(lua_State *L, Runtime *rt, lua_State *thread) {
  Index line = lua_gettop(L) + 1;
  lua_pushliteral(L, "(...in the library...)");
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
  Index lines = lua_gettop(L);
  callers_add_suspended(L, rt, WALK_INTO(&lines), thread, AWAITED);
  callers_add_resumers(L, rt, WALK_INTO(&lines), thread);
  if (lua_rawlen(L, -1) == 0) {
    push_library_line(L, rt, thread);
    lua_rawseti(L, -2, 1);
  }
  frames_join(L, message);
}
