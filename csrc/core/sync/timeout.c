#include "timeout.h"

#include <math.h>
#include <stdio.h>

#include "../async/call.h"
#include "../async/cancel.h"
#include "../async/resume.h"
#include "../async/scope_end.h"
#include "../async/start.h"
#include "../base/errors.h"
#include "../failure/failure.h"
#include "../failure/origin.h"
#include "../promise/reaction.h"
#include "../timer/task_source.h"
#include "../timer/task_start.h"

/* Its argument is the scope. */
static int expire(lua_State *L) {
  enum { SCOPE = 1, TIMER, FAILURE };
  Runtime *rt = runtime_find(L);
  const Task *timer = lua_touserdata(L, push_user_value(L, SCOPE, SCOPE_TIMER));
  char ms[32];
  (void)snprintf(ms, sizeof ms, "%.14g", timer->delay);
  push_error(L, rt, "TimeoutError", "timed out after %s ms", ms);
  failure_wrap(L);
  lua_pushvalue(L, SCOPE);
  failure_place(L);
  task_push_site(L, rt, TIMER);
  failure_note_site(L, FAILURE);
  cancel_scope(L, rt, SCOPE, FAILURE);
  return 0;
}

/* [-0, +2, m] Pushes a scope that has its deadline, and its promise. */
static void push_timed_scope(lua_State *L, Runtime *rt, TaskKind kind, double ms, Index scope) {
  scope_new(L, rt);
  /* A timer that can never fire would only hide a deadlock. */
  if (!isinf(ms)) {
    task_start_deadline(L, rt, kind, ms, expire, scope);
    lua_setiuservalue(L, scope, SCOPE_TIMER);
  }
  scope_push_ending(L, scope);
}

static int start_timed_call(lua_State *L, Runtime *rt, int kind) {
  enum { MS = 2, CALLABLE };
  context_push(L, rt);
  lua_insert(L, LAUNCH_CONTEXT);
  Index last = lua_gettop(L);
  Index scope = last + 1;
  Index promise = last + 2;
  push_timed_scope(L, rt, (TaskKind)kind, lua_tonumber(L, MS), scope);
  call_create_watched(L, rt, scope, CALLABLE, last, promise);
  scope_begin(L, rt, scope);
  return call_launch(L, rt, promise);
}

int timeout_start(lua_State *L, Runtime *rt, TaskKind kind, double ms) {
  enum { CALLABLE = 2 };
  Index last = lua_gettop(L);
  Index scope = last + 1;
  call_check_depth(L, rt);
  if (!call_can_start_first(L, rt, CALLABLE, last))
    return context_protect(L, rt, start_timed_call, (int)kind);
  push_timed_scope(L, rt, kind, ms, scope);
  call_start_first(L, rt, scope, CALLABLE, last, scope + 1, false);
  lua_pop(L, 1);
  return 1;
}

int timeout_start_endless(lua_State *L, Runtime *rt, bool ends_task) {
  enum { CALLABLE = 1 };
  Index last = lua_gettop(L);
  Index scope = last + 1;
  Index promise = last + 2;
  Index call = last + 3;
  call_check_depth(L, rt);
  if (!call_can_start_first(L, rt, CALLABLE, last)) {
    lua_pushnumber(L, HUGE_VAL);
    lua_insert(L, 1);
    return context_protect(L, rt, start_timed_call, TASK_TIMEOUT);
  }
  push_timed_scope(L, rt, TASK_TIMEOUT, HUGE_VAL, scope);
  ((Scope *)lua_touserdata(L, scope))->enrols_late = true;
  const Queue *queue = default_queue(rt);
  bool may_go_ahead = ends_task && queue_offers_head_start(queue);
  call_start_first(L, rt, scope, CALLABLE, last, 0, may_go_ahead);
  /* A call that has awaited ends its scope in a job, which comes after those that it has queued. */
  bool is_behind_jobs =
      queue->ring.size > 0 && may_go_ahead && queue->head_start == HEAD_START_TAKEN;
  if (node_at(L, call)->outcome == OUTCOME_PENDING || is_behind_jobs) {
    reaction_attach(L, rt, call, promise);
  } else {
    reaction_take_input(L, rt, call, node_at(L, call), promise, node_at(L, promise));
    scope_run_ending(L, rt, promise);
  }
  if (node_at(L, promise)->outcome == OUTCOME_PENDING) scope_enrol_late(L, rt, scope);
  lua_settop(L, promise);
  return 1;
}
