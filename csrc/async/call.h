/* Async calls: starting a body on a coroutine, resuming it, and settling its promise. */
#ifndef MICROTASK_CALL_H
#define MICROTASK_CALL_H

#include "../base/runtime.h"
#include "../promise/node.h"

/* What a coroutine and its resumer tell each other. */
typedef enum Signal {
  SIGNAL_NONE,
  SIGNAL_INTERRUPTED, /* to the coroutine: its await must raise the failure on top */
  SIGNAL_AWAITING,
  SIGNAL_BOUNCING, /* run the call that it has yielded, and then resume it */
  SIGNAL_YIELDED,  /* a generator's value */
  SIGNAL_RETURNED,
  SIGNAL_FAILED
} Signal;

/* One stretch of a call's execution. It lives on the resumer's C stack. */
struct Activation {
  Activation *outer;
  Call *call;
  lua_State *thread;
  lua_State *holder; /* the resumer, which has the call on its stack at `index` */
  Index index;
  int bounced;  /* how many callers are suspended in a bounce, just below `index` */
  int depth;    /* async calls in progress, this one included */
  int nesting;  /* of those, the ones that take C stack */
  Queue *queue; /* if the outermost of the bounced calls was resumed by a job, that job's queue */
  Signal signal;
};

/* What stands for a count of arguments when there is nothing to resume. */
#define NOT_READY (-1)

/* [-0, +0, v] Raises an error if one more nested call would be too many. */
INTERNAL void call_check_depth(lua_State *L, const Runtime *rt);

/* What `async` returns is a closure of this, with the callable as upvalue 2. */
INTERNAL int call_async_function(lua_State *L);

/*
 * The rest of a C function whose stack holds a callable and its arguments: starts an async call,
 * and returns its promise. `call_start_in` first pops the scope, or nil, that it belongs to.
 * Either may yield.
 */
INTERNAL int call_start(lua_State *L, Runtime *rt);
INTERNAL int call_start_in(lua_State *L, Runtime *rt, Origin origin);

/* [-(n+1), +0, e] Gives a call a coroutine that will run the callable below `n` arguments. */
INTERNAL void call_load(lua_State *L, Runtime *rt, Index call, int n);

/*
 * The rest of a C function whose stack holds a context, a result, and a call or a generator: runs
 * that until it suspends, brings the context back, and returns the result. May yield.
 */
INTERNAL int call_launch(lua_State *L, Runtime *rt);

/* [-0, +?, e] Resumes the call on top of the stack, for a job of `queue`. */
INTERNAL void call_resume(lua_State *L, Runtime *rt, Index index, Call *call, Queue *queue);

/* [-0, +?, e] The same, but its await raises `failure`. */
INTERNAL void call_interrupt(lua_State *L, Runtime *rt, Index index, Index failure, Queue *queue);

/* [-0, +0, -] Lets go of a suspended call's coroutine without running any more of it. */
INTERNAL void call_abandon(lua_State *L, Index call);

/* The activation of the call that runs on `L`, if there is one. */
HOT Activation *running_call(const lua_State *L, const Runtime *rt) {
  Activation *active = rt->active;
  return active != NULL && active->thread == L ? active : NULL;
}

/* [-0, +1, -] There must be a running call. */
HOT void call_push_running(lua_State *L, const Runtime *rt) {
  lua_pushvalue(rt->active->holder, rt->active->index);
  lua_xmove(rt->active->holder, L, 1);
}

/*
 * Whether a coroutine is suspended in an await. The frame of an await is never empty. That of a
 * paused generator or an abandoned call is.
 */
static inline bool is_awaiting(lua_State *thread) {
  return lua_status(thread) == LUA_YIELD && lua_gettop(thread) > 0;
}

#endif
