/*
 * An async call runs in stretches, each from a resume to the next suspension. An Activation
 * describes one stretch, and lives on the C stack of whoever resumed the call. A call that starts
 * another nests one inside its own, so the running calls form a chain, with the innermost first.
 * This file also finds the coroutine of a call, and what a suspended one is waiting for.
 */
#ifndef MICROTASK_ACTIVATION_H
#define MICROTASK_ACTIVATION_H

#include "../promise/queue.h"
#include "enrolment.h"

/* A generator runs as a call does, but its requests are the promises and the members. */
#define COROUTINE_KINDS (CALL_KINDS | ONLY(KIND_GENERATOR))

enum {
  CALL_THREAD = SLOT(3, COROUTINE_KINDS),            /* until the body ends */
  GENERATOR_REQUEST = SLOT(4, ONLY(KIND_GENERATOR)), /* the one that it is working on */
  GENERATOR_BACKLOG = SLOT(1, ONLY(KIND_GENERATOR)), /* the Waitlist of requests behind that one */
  REQUEST_VALUE = SLOT(2, ONLY(KIND_REQUEST)),
  REQUEST_GENERATOR = SLOT(3, ONLY(KIND_REQUEST))
};

/* What a coroutine and its resumer tell each other. */
typedef enum CallState {
  CALL_RUNNING,
  CALL_INTERRUPTED, /* to the coroutine: its await must raise the failure on top */
  CALL_AWAITING,
  CALL_DELEGATING, /* run the call that it has yielded, and then resume it */
  CALL_YIELDED,    /* a generator's value */
  CALL_RETURNED,
  CALL_FAILED
} CallState;

/* One run of a call, from a resume to the next suspension. It lives on the resumer's C stack. */
struct Activation {
  Activation *outer;
  Node *call;
  lua_State *thread;      /* the call's, or a coroutine inside it: see `suspendable_call` */
  lua_State *resumer;     /* which has the call on its stack at `index` */
  const Context *context; /* the call's own, in which a job would resume it */
  Queue *queue; /* if a job resumed the call, or the first of its delegators, that job's queue */
  Index index;
  int delegators; /* how many callers have delegated, and wait just below `index` */
  int depth;      /* async calls in progress, this one included */
  int nesting;    /* of those, the ones that take C stack, and their own coroutines */
  CallState state;
};

/* [-0, +0, -] The coroutine of a call or a generator, or NULL if it has none. */
INTERNAL lua_State *call_thread(lua_State *L, Index call);

/* [-0, +0, -] Lets go of a suspended call's coroutine without running any more of it. */
INTERNAL void call_abandon(lua_State *L, Index call);

/* [-0, +1, -] Pushes the call or generator that is working on a member, or else nil. */
INTERNAL bool member_push_call(lua_State *L, Index member);

/* [-0, +1, -] Pushes the promise that a call or a generator is working on, or else nil. */
INTERNAL void call_push_member(lua_State *L, Index call);

/*
 * [-0, +0, m] A call is enrolled only once it suspends. So whoever is about to rely on a scope's
 * list of members must first have the calls that are still running added to it. The same goes for a
 * scope that a driver has made for such a call, since it will often end with the call.
 */
INTERNAL void calls_enrol_running(lua_State *L, Runtime *rt);

/*
 * A running call can close the state, through `os.exit`. Lua then empties the main thread's stack,
 * where the activations would look for their calls. None of those calls will run again.
 */
INTERNAL void calls_forget_running(Runtime *rt);

/* [-0, +0, m] `failure_remember`, for any code. */
INTERNAL void remember_failure(lua_State *L, Runtime *rt, Index failure);

/* [-0, +0, v] Remembers a failure, and raises its reason. */
INTERNAL int raise_failure(lua_State *L, Runtime *rt, Index failure);

/*
 * Nothing can cancel a call of the default context, so it needs no age. In that place it has a copy
 * of CALL_THREAD, which is quicker to read.
 */
HOT bool knows_its_thread(const Node *call) {
  return call->context_slot == CONTEXT_IS_DEFAULT && call->kind != KIND_GENERATOR;
}

/* Whoever sets CALL_THREAD must call this too. */
HOT void call_note_thread(Node *call, lua_State *thread) {
  INVARIANT(is_one_of(call, COROUTINE_KINDS));
  if (knows_its_thread(call)) ((Member *)call)->thread = thread;
}

/* The activation of the call that runs on `L`, if there is one. */
HOT Activation *running_call(const lua_State *L, const Runtime *rt) {
  Activation *active = async_state(rt)->active;
  return active != NULL && active->thread == L ? active : NULL;
}

/* Whether nothing of the runtime's is executing below the caller. */
static inline bool at_top_level(const lua_State *L, const Runtime *rt) {
  return L == rt->main_thread && rt->depth == 0 && async_state(rt)->active == NULL;
}

/* Whether the default queue's first job would be the next thing to run, and unobserved. */
static inline bool can_take_head_start(const Runtime *rt) {
  return queue_offers_head_start(default_queue(rt)) && rt->features == 0 &&
         list_is_empty(&timer_state(rt)->ticks);
}

/* [-0, +1, -] */
HOT void activation_push_call(lua_State *L, const Activation *active) {
  lua_pushvalue(active->resumer, active->index);
  lua_xmove(active->resumer, L, 1);
}

/*
 * A suspended thread's frame says why it is suspended. An await's begins with what it awaits. The
 * runtime's others end with the thread's *mark*, which is its own address, since no script can make
 * that. A paused generator's has nothing else. A *relay* is that of a `resume` whose coroutine has
 * suspended the call. The frame of an abandoned call is empty.
 */
enum { RELAY_COROUTINE = 1, RELAY_MARK = 3 };

/* [-0, +1, -] */
static inline void push_own_mark(lua_State *L) {
  lua_pushlightuserdata(L, L);
}

static inline bool has_own_mark(lua_State *thread, int slot) {
  return lua_touserdata(thread, slot) == thread;
}

/* The coroutine that a thread is a relay for, or NULL. */
static inline lua_State *relayed_thread(lua_State *thread) {
  if (lua_status(thread) != LUA_YIELD || lua_gettop(thread) < RELAY_MARK) return NULL;
  return has_own_mark(thread, RELAY_MARK) ? lua_tothread(thread, RELAY_COROUTINE) : NULL;
}

static inline lua_State *innermost_thread(lua_State *thread) {
  for (lua_State *inner; (inner = relayed_thread(thread)) != NULL;) thread = inner;
  return thread;
}

/* Whether a coroutine is suspended in an await, or is a relay for one that is. */
static inline bool is_awaiting(lua_State *thread) {
  if (thread == NULL) return false;
  thread = innermost_thread(thread);
  return lua_status(thread) == LUA_YIELD && lua_gettop(thread) > 0 && !has_own_mark(thread, 1);
}

/* [-0, +1, m] Pushes the first value that a coroutine is awaiting. */
static inline void push_awaited(lua_State *L, lua_State *thread) {
  thread = innermost_thread(thread);
  if (!lua_checkstack(thread, 1)) luaL_error(L, "not enough memory");
  lua_pushvalue(thread, 1);
  lua_xmove(thread, L, 1);
}

/* Whether a job or a reaction is a call that will go on from its await. */
static inline bool resumes_call(const Node *node) {
  return node->role == ROLE_RESUME || node->role == ROLE_INTERRUPT;
}

#endif
