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

/* [-0, +(0|1), -] As `find_users_site`, for a running thread and then for its resumers. */
static int find_running_site(lua_State *L, Runtime *rt, lua_State *thread, int level) {
  for (const Resumption *each = resumption_of(rt, thread);; each = resumption_outside(each)) {
    int line = find_users_site(L, rt, thread, level, count_frames_above_boundary(rt, thread));
    if (line != 0 || each == NULL) return line;
    thread = each->resumer;
    level = 0;
  }
}

/* [-0, +(0|1), -] The same for a call's thread, where any coroutines that it relays come first. */
static int find_suspended_site(lua_State *L, Runtime *rt, lua_State *thread) {
  lua_State *inner = relayed_thread(thread);
  int line = inner != NULL ? find_suspended_site(L, rt, inner) : 0;
  return line != 0 ? line : find_users_site(L, rt, thread, 0, MAX_FRAMES_SEARCHED);
}

/* [-0, +(0|1), -] */
static int find_top_level_site(lua_State *L, Runtime *rt) {
  for (const Resumption *each = resumption_of_loop(rt); each; each = resumption_outside(each)) {
    if (each->resumer == rt->main_thread) break;
    int line = find_users_site(L, rt, each->resumer, 0, MAX_FRAMES_SEARCHED);
    if (line != 0) return line;
  }
  int level = top_level_start(rt);
  return find_users_site(L, rt, rt->main_thread, level, level + MAX_FRAMES_SEARCHED);
}

/* [-0, +(0|1), -] Pushes nil for a site that has not been found. */
static int or_no_site(lua_State *L, int line) {
  if (line == 0) lua_pushnil(L);
  return line;
}

int push_site_of_caller(lua_State *L, Runtime *rt, int level) {
  lua_State *thread = L;
  for (const Activation *active = async_state(rt)->active;; active = active->outer) {
    int line = find_running_site(L, rt, thread, level);
    if (line != 0) return line;
    if (active == NULL || active->queue != NULL) break;
    if (base_thread(rt, active->thread) != base_thread(rt, thread)) break;
    thread = active->resumer;
    level = 0;
  }
  return or_no_site(L, 0);
}

/* [-0, +1, -] */
static int push_site_of_call(lua_State *L, Runtime *rt, Index call) {
  enum { BODY = 3 }; /* where a coroutine that has not started holds the function to run */
  const Node *node = node_at(L, call);
  lua_State *thread = is_one_of(node, COROUTINE_KINDS) ? call_thread(L, call) : NULL;
  lua_Debug frame;
  if (thread != NULL && lua_getstack(thread, 0, &frame))
    return or_no_site(L, find_suspended_site(L, rt, thread));
  if (thread == NULL || lua_gettop(thread) < BODY || !lua_checkstack(thread, 1))
    return or_no_site(L, 0);
  lua_pushvalue(thread, node->kind == KIND_GENERATOR ? BODY + 1 : BODY);
  lua_xmove(thread, L, 1);
  return 0;
}

int push_site_of_job(lua_State *L, Runtime *rt, Index job) {
  const Node *node = node_at(L, job);
  if (node != NULL && resumes_call(node)) return push_site_of_call(L, rt, job);
  if (node != NULL && node->kind == KIND_WAKER) return or_no_site(L, find_top_level_site(L, rt));
  job_push_handler(L, job);
  return 0;
}

void push_source_of_caller(lua_State *L, Runtime *rt) {
  replace_site_with_source(L, rt, push_site_of_caller(L, rt, 0));
}

void push_source_of_call(lua_State *L, Runtime *rt, Index call) {
  replace_site_with_source(L, rt, push_site_of_call(L, rt, call));
}

void push_source_of_job(lua_State *L, Runtime *rt, Index job) {
  replace_site_with_source(L, rt, push_site_of_job(L, rt, job));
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
