/*
 * Calls from the runtime into code that cannot await, since the C function below it could not be
 * resumed. The runtime remembers what the innermost such call is, so that an `await` there can say
 * why it fails. Only this file changes that, or the count of calls that have left the top level.
 */
#ifndef MICROTASK_CALLBACK_H
#define MICROTASK_CALLBACK_H

#include "runtime.h"

typedef void (*Body)(lua_State *L, Runtime *rt, void *data);

/* The first argument of `rt->boundary`, which runs the body on the others. */
typedef struct BoundaryCall {
  Runtime *rt;
  Body body;
  void *data;
} BoundaryCall;

INTERNAL void callbacks_open(Runtime *rt);

/* Marks the time in which luv's callbacks run, or a driver's completion. */
HOT void set_in_library_callback(Runtime *rt, bool is_inside) {
  rt->is_in_library_callback = is_inside;
}

/* [-(n+1), +(results|1), -] `lua_pcall`. `what` names the code, as in "a listener". */
HOT int call_without_await(lua_State *L, Runtime *rt, int n, int results, int handler,
                           const char *what) {
  const char *outer = rt->await_blocker;
  rt->await_blocker = what;
  int status = lua_pcall(L, n, results, handler);
  rt->await_blocker = outer;
  return status;
}

/* [-(n+1), +(results|1), -] The same for a job, a task or a realm call, which adds to `depth`. */
HOT int call_below_top_level(lua_State *L, Runtime *rt, int n, int results, int handler,
                             const char *what) {
  rt->depth++;
  int status = call_without_await(L, rt, n, results, handler, what);
  rt->depth--;
  return status;
}

/* [-0, +0, -] `lua_resume` for an async call, which may await whatever has started it. */
HOT int resume_with_await(lua_State *L, Runtime *rt, lua_State *thread, int *count) {
  const char *outer = rt->await_blocker;
  rt->await_blocker = NULL;
  int status = lua_resume(thread, L, *count, count);
  rt->await_blocker = outer;
  return status;
}

#endif
