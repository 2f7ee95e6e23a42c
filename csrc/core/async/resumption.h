/*
 * Who has resumed the running coroutines of `microtask.coroutine`. Each resume that is in progress
 * has a Resumption on the C stack, and they form a chain, with the innermost first. Following it
 * from a thread leads to that thread's *base*: an async call's coroutine, the main thread, or a
 * coroutine that something else has resumed. Code can await if its base can, and if every thread on
 * the way can yield.
 */
#ifndef MICROTASK_RESUMPTION_H
#define MICROTASK_RESUMPTION_H

#include "../base/debug_hook.h"
#include "activation.h"

typedef enum ResumptionKind {
  BY_RESUME,
  BY_WRAP,
  BY_CLOSE,
  BY_TOP_LEVEL /* the main thread runs the loop for a coroutine's await, which ends the chain */
} ResumptionKind;

/* A signal handler reads the volatile fields. */
struct Resumption {
  Resumption *outer;
  lua_State *volatile thread;
  Activation *volatile active; /* the innermost async call when it began, or NULL */
  lua_State *resumer;
  ResumptionKind kind;
};

/* What has resumed a running thread, or NULL if that is a base. */
INTERNAL const Resumption *resumption_of(const Runtime *rt, const lua_State *thread);

/* The same, for the resumer of a resumption. */
INTERNAL const Resumption *resumption_outside(const Resumption *resumption);

/* The coroutine that is in a top-level await, or NULL. Its chain goes on outside the result. */
INTERNAL const Resumption *resumption_of_loop(const Runtime *rt);

INTERNAL lua_State *base_thread(const Runtime *rt, lua_State *thread);

/* Whether every coroutine can yield, from this thread down to its base but without that. */
INTERNAL bool can_yield_to_base(const Runtime *rt, const lua_State *thread);

/* The activation of the call that runs on `L`, or that has resumed it, if there is one. */
INTERNAL Activation *enclosing_call(lua_State *L, const Runtime *rt);

/*
 * The same, but only if `L` can suspend that call. `running_call` then gives it too, until `L` next
 * yields or ends.
 */
INTERNAL Activation *suspendable_call(lua_State *L, const Runtime *rt);

/* The thread whose code is running, as far as the runtime knows. A signal handler may call this. */
INTERNAL lua_State *running_thread(const Runtime *rt);

/*
 * Nothing may raise between these two. A signal's hook goes to the running thread, so each names
 * that thread first, and then gives it any hook that was requested before.
 */
HOT void resumption_begin(Runtime *rt, Resumption *resumption, lua_State *resumer,
                          lua_State *thread, ResumptionKind kind) {
  AsyncState *state = edit_async_state(rt);
  Activation *active = state->active;
  resumption->outer = state->resumption;
  resumption->thread = thread;
  resumption->active = active;
  resumption->resumer = resumer;
  resumption->kind = kind;
  if (active != NULL) active->nesting++;
  state->resumption = resumption;
  if (UNLIKELY(rt->threads_may_have_hooks)) hook_catch_up(thread, rt);
}

HOT void resumption_end(Runtime *rt, const Resumption *resumption) {
  Activation *active = resumption->active;
  if (active != NULL) {
    active->nesting--;
    if (active->thread == resumption->thread) active->thread = resumption->resumer;
  }
  edit_async_state(rt)->resumption = resumption->outer;
  if (UNLIKELY(rt->threads_may_have_hooks)) hook_catch_up(resumption->resumer, rt);
}

#endif
