#include "source.h"

#include "../base/library_code.h"
#include "../base/stack_walk.h"
#include "../promise/job.h"
#include "../realm/realm.h"

/* How far to look for the user's code, on a stack or in a queue. */
#define MAX_SEARCH 64

static bool describe_lua_function(lua_State *L, Index value, lua_Debug *info) {
  if (!lua_isfunction(L, value) || lua_iscfunction(L, value)) return false;
  lua_pushvalue(L, value);
  return lua_getinfo(L, ">S", info);
}

void push_source_of_line(lua_State *L, Runtime *rt, Index function, int line) {
  lua_Debug info;
  if (!describe_lua_function(L, function, &info) || is_library_code(rt, &info)) {
    lua_pushnil(L);
  } else {
    lua_pushfstring(L, "%s:%d", info.short_src, line > 0 ? line : info.linedefined);
  }
}

void push_source_of_function(lua_State *L, Runtime *rt, Index function) {
  lua_pushvalue(L, function);
  unwrap_function(L);
  push_source_of_line(L, rt, lua_gettop(L), 0);
  lua_remove(L, -2);
}

/* [-0, +(0|1), m] */
static bool find_users_frame(lua_State *L, Runtime *rt, lua_State *thread, int level, int end) {
  lua_Debug frame;
  for (; level < end && lua_getstack(thread, level, &frame); level++) {
    lua_getinfo(thread, "Sl", &frame);
    if (frame.currentline > 0 && !is_library_code(rt, &frame)) {
      lua_pushfstring(L, "%s:%d", frame.short_src, frame.currentline);
      return true;
    }
  }
  return false;
}

void push_source_of_thread(lua_State *L, Runtime *rt, lua_State *thread, int level) {
  if (!find_users_frame(L, rt, thread, level, level + MAX_SEARCH)) lua_pushnil(L);
}

/* [-0, +0, -] How many frames lie above the place where the runtime began to run a job or task. */
static int count_frames_above_boundary(const Runtime *rt, lua_State *thread) {
  lua_Debug frame;
  int level = 0;
  if (rt->depth == 0 || !lua_checkstack(thread, 1)) return MAX_SEARCH;
  while (level < MAX_SEARCH && lua_getstack(thread, level, &frame) &&
         !is_boundary(rt, thread, &frame)) {
    level++;
  }
  return level;
}

void push_source_of_caller(lua_State *L, Runtime *rt) {
  lua_State *thread = L;
  for (const Activation *active = rt->active;; active = active->outer) {
    if (find_users_frame(L, rt, thread, 0, count_frames_above_boundary(rt, thread))) return;
    if (active == NULL || active->thread != thread || active->queue != NULL) break;
    thread = active->holder;
  }
  lua_pushnil(L);
}

void push_source_of_call(lua_State *L, Runtime *rt, Index call) {
  enum { BODY = 3 }; /* where a coroutine that has not started holds the function to run */
  lua_State *thread = ((Call *)lua_touserdata(L, call))->thread;
  bool has_thread = node_at(L, call)->origin != ORIGIN_REQUEST &&
                    node_at(L, call)->origin != ORIGIN_OPERATION && thread != NULL;
  lua_Debug frame;
  if (has_thread && lua_getstack(thread, 0, &frame)) {
    push_source_of_thread(L, rt, thread, 0);
  } else if (has_thread && lua_gettop(thread) >= BODY && lua_checkstack(thread, 1)) {
    bool is_generator = node_at(L, call)->origin == ORIGIN_GENERATOR;
    lua_pushvalue(thread, is_generator ? BODY + 1 : BODY);
    lua_xmove(thread, L, 1);
    push_source_of_function(L, rt, lua_gettop(L));
    lua_remove(L, -2);
  } else {
    lua_pushnil(L);
  }
}

void push_source_of_job(lua_State *L, Runtime *rt, Index job) {
  const Node *node = node_at(L, job);
  Role role = node != NULL ? node->role : ROLE_CALLBACK;
  if (role == ROLE_RESUME) {
    push_source_of_call(L, rt, job);
  } else if (role == ROLE_WAKE) {
    push_source_of_thread(L, rt, rt->main_thread, top_level_start(rt));
  } else if (role == ROLE_RESUME_FOR) {
    push_source_of_call(L, rt, push_user_value(L, job, SLOT_TARGET));
    lua_remove(L, -2);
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
  for (uint32_t i = 0; i < ring->size && i < MAX_SEARCH && lua_isnil(L, result); i++) {
    lua_rawgeti(L, push_user_value(L, queue, QUEUE_RING), ring_key(ring, i));
    push_source_of_job(L, rt, lua_gettop(L));
    lua_replace(L, result);
    lua_settop(L, result);
  }
}
