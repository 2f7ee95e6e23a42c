#include "job_source.h"

#include "../async/resumption.h"
#include "../base/stack_walk.h"
#include "../promise/job.h"

/* How far to look in a queue for the user's code. */
#define MAX_JOBS_SEARCHED 64

/* [-0, +0, -] How many frames lie above the place where the runtime began to run a job or task. */
static int count_frames_above_boundary(const Runtime *rt, lua_State *thread) {
  lua_Debug frame;
  int level = 0;
  if (rt->depth == 0 || !lua_checkstack(thread, 1)) return MAX_FRAMES_SEARCHED;
  while (level < MAX_FRAMES_SEARCHED && lua_getstack(thread, level, &frame) &&
         !is_boundary(rt, thread, &frame)) {
    level++;
  }
  return level;
}

/* [-0, +(0|1), m] As `find_users_frame`, for a running thread and then for its resumers. */
static bool find_running_frame(lua_State *L, Runtime *rt, lua_State *thread) {
  for (const Resumption *each = resumption_of(rt, thread);; each = resumption_outside(each)) {
    if (find_users_frame(L, rt, thread, 0, count_frames_above_boundary(rt, thread))) return true;
    if (each == NULL) return false;
    thread = each->resumer;
  }
}

/* [-0, +(0|1), m] The same for a call's thread, where any coroutines that it relays come first. */
static bool find_suspended_frame(lua_State *L, Runtime *rt, lua_State *thread) {
  lua_State *inner = relayed_thread(thread);
  return (inner != NULL && find_suspended_frame(L, rt, inner)) ||
         find_users_frame(L, rt, thread, 0, MAX_FRAMES_SEARCHED);
}

/* [-0, +1, m] */
static void push_source_of_top_level(lua_State *L, Runtime *rt) {
  for (const Resumption *each = resumption_of_loop(rt); each; each = resumption_outside(each)) {
    if (each->resumer == rt->main_thread) break;
    if (find_users_frame(L, rt, each->resumer, 0, MAX_FRAMES_SEARCHED)) return;
  }
  push_source_of_thread(L, rt, rt->main_thread, top_level_start(rt));
}

void push_source_of_caller(lua_State *L, Runtime *rt) {
  lua_State *thread = L;
  for (const Activation *active = async_state(rt)->active;; active = active->outer) {
    if (find_running_frame(L, rt, thread)) return;
    if (active == NULL || active->queue != NULL) break;
    if (base_thread(rt, active->thread) != base_thread(rt, thread)) break;
    thread = active->resumer;
  }
  lua_pushnil(L);
}

void push_source_of_call(lua_State *L, Runtime *rt, Index call) {
  enum { BODY = 3 }; /* where a coroutine that has not started holds the function to run */
  const Node *node = node_at(L, call);
  lua_State *thread = is_one_of(node, COROUTINE_KINDS) ? call_thread(L, call) : NULL;
  lua_Debug frame;
  if (thread != NULL && lua_getstack(thread, 0, &frame)) {
    if (!find_suspended_frame(L, rt, thread)) lua_pushnil(L);
  } else if (thread != NULL && lua_gettop(thread) >= BODY && lua_checkstack(thread, 1)) {
    lua_pushvalue(thread, node->kind == KIND_GENERATOR ? BODY + 1 : BODY);
    lua_xmove(thread, L, 1);
    push_source_of_function(L, rt, lua_gettop(L));
    lua_remove(L, -2);
  } else {
    lua_pushnil(L);
  }
}

void push_source_of_job(lua_State *L, Runtime *rt, Index job) {
  const Node *node = node_at(L, job);
  if (node != NULL && resumes_call(node)) {
    push_source_of_call(L, rt, job);
  } else if (node != NULL && node->kind == KIND_WAKER) {
    push_source_of_top_level(L, rt);
  } else {
    job_push_handler(L, job);
    push_source_of_function(L, rt, lua_gettop(L));
    lua_remove(L, -2);
  }
}

void push_source_of_next_job(lua_State *L, Runtime *rt, Index queue) {
  const Ring *ring = &((Queue *)lua_touserdata(L, queue))->ring;
  Index result = lua_gettop(L) + 1;
  reserve_stack(L, 0);
  lua_pushnil(L);
  for (uint32_t i = 0; i < ring->size && i < MAX_JOBS_SEARCHED && lua_isnil(L, result); i++) {
    lua_rawgeti(L, push_user_value(L, queue, QUEUE_RING), ring_key(ring, i));
    push_source_of_job(L, rt, lua_gettop(L));
    lua_replace(L, result);
    lua_settop(L, result);
  }
}
