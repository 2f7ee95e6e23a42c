#include "timeout.h"

#include <math.h>
#include <stdio.h>

#include "../async/call.h"
#include "../async/cancel.h"
#include "../async/scope.h"
#include "../base/errors.h"
#include "../failure/failure.h"
#include "../timer/task.h"

/* Its argument is the scope. */
static int expire(lua_State *L) {
  enum { SCOPE = 1, TIMER, FAILURE };
  Runtime *rt = runtime_find(L);
  const Task *timer = lua_touserdata(L, push_user_value(L, SCOPE, SCOPE_TIMER));
  char ms[32];
  (void)snprintf(ms, sizeof ms, "%.14g", timer->delay);
  push_error(L, rt, "TimeoutError", "timed out after %s ms", ms);
  failure_wrap(L);
  task_push_site(L, rt, TIMER);
  failure_note_site(L, FAILURE);
  cancel_scope(L, rt, SCOPE, FAILURE);
  return 0;
}

static int start_timed_call(lua_State *L, Runtime *rt, int unused) {
  enum { MS = 2, CALLABLE };
  (void)unused;
  context_push(L, rt);
  lua_insert(L, LAUNCH_CONTEXT);
  Index last = lua_gettop(L);
  Index scope = last + 1;
  Index promise = last + 2;
  double ms = lua_tonumber(L, MS);
  scope_new(L, rt);
  /* A timer that can never fire would only hide a deadlock. */
  if (!isinf(ms)) {
    task_start_deadline(L, rt, ms, expire, scope);
    lua_setiuservalue(L, scope, SCOPE_TIMER);
  }
  scope_push_ending(L, scope);
  call_create_watched(L, rt, scope, CALLABLE, last, promise);
  scope_begin(L, rt, scope);
  return call_launch(L, rt, promise);
}

int timeout_start(lua_State *L, Runtime *rt) {
  call_check_depth(L, rt);
  return context_protect(L, rt, start_timed_call, 0);
}
