/*
 * Running an async call's coroutine until it suspends or ends, and settling the call.
 *
 * Lua allows 200 nested C calls, and each nested resume takes several. So past MAX_NESTING a caller
 * delegates: it yields the call that it wants started, and its own resumer runs that one, and then
 * resumes the caller. Deep recursion therefore costs Lua stack, and no C stack.
 */
#ifndef MICROTASK_RESUME_H
#define MICROTASK_RESUME_H

#include "../failure/failure.h"
#include "call.h"
#include "cancel.h"

#define MAX_NESTING 24

/* This many values fit, beside our own, in the room that each C function and thread starts with. */
#define FEW_VALUES 6

/* [-0, +?, e] Starts the call or generator on top. `queue` is that of a job, or NULL. */
INTERNAL void call_begin(lua_State *L, Runtime *rt, Queue *queue);

/*
 * The rest of a C function whose stack begins with the caller's context, and ends with a call or a
 * generator: runs that until it suspends, brings the context back, and returns `result`. May yield.
 */
INTERNAL int call_launch(lua_State *L, Runtime *rt, Index result);

/* [-0, +?, e] As a task's last step, takes a head start if the only job is to resume a call. */
INTERNAL void call_resume_early(lua_State *L, Runtime *rt);

/* [-0, +?, e] Resumes a call, but its await raises `failure`. */
INTERNAL void call_interrupt(lua_State *L, Runtime *rt, Index index, Index failure, Queue *queue);

/*
 * [-?, +0, e] Goes on after `switch_to` has given this status and count, until the call and all
 * that it delegated have suspended or ended. The stack then ends with the call.
 */
INTERNAL void call_follow_through(lua_State *L, Runtime *rt, Activation *active, int status,
                                  int count);

HOT Activation activation_new(lua_State *L, const Runtime *rt, Index index, Node *call,
                              lua_State *thread, Queue *queue) {
  Activation *outer = async_state(rt)->active;
  return (Activation){.outer = outer,
                      .call = call,
                      .thread = thread,
                      .resumer = L,
                      .context = current_context(rt),
                      .queue = queue,
                      .index = index,
                      .depth = outer ? outer->depth + 1 : 1,
                      .nesting = outer ? outer->nesting + 1 : 1};
}

/* [-0, +0, -] Runs the coroutine until it stops. `count` has its arguments, then its results. */
HOT int switch_to(lua_State *L, Runtime *rt, Activation *active, int *count) {
  lua_State *thread = active->thread;
  SIGNAL_FENCE(); /* for `running_thread`, which must never find half an activation */
  edit_async_state(rt)->active = active;
  int status = resume_with_await(L, rt, thread, count);
  edit_async_state(rt)->active = active->outer;
  SIGNAL_FENCE();
  return status;
}

/* Whether the call has simply suspended, or simply returned, so that nothing else need happen. */
HOT bool has_suspended(const Runtime *rt, const Activation *active) {
  return active->state == CALL_AWAITING && !(rt->features & FEATURE_OBSERVED);
}

HOT bool has_returned(const Runtime *rt, const Activation *active, int status, int count) {
  return status == LUA_OK && active->state == CALL_RUNNING && count <= FEW_VALUES &&
         !(rt->features & FEATURE_OBSERVED) && active->call->kind != KIND_GENERATOR;
}

/* [-1, +count, m] Replaces the coroutine of a body that has ended with its results. */
HOT void take_results(lua_State *L, Runtime *rt, const Activation *active, int count) {
  call_note_thread(active->call, NULL);
  if (UNLIKELY(active->call->has_raised)) {
    active->call->has_raised = false;
    failure_forget_raised(L, rt, lua_gettop(L));
  }
  pool_give(L, rt, active->thread, active->call);
  lua_xmove(active->thread, L, count);
}

/* [-count, +0, m] */
HOT void resolve_call(lua_State *L, Runtime *rt, const Activation *active, int count) {
  promise_resolve_node(L, rt, active->index, active->call, count);
  if (UNLIKELY(active->call->outcome == OUTCOME_PENDING))
    member_enrol_follower(L, rt, active->index);
}

/*
 * [-0, +?, e] Resumes the call on top of the stack, in its own context, for a job of `queue`. It is
 * inline because a yield is a `longjmp`, after which the processor mispredicts every return.
 */
HOT void call_resume(lua_State *L, Runtime *rt, Index index, Node *call, Queue *queue) {
  bool is_known = knows_its_thread(call);
  if (!is_known) slot_get(L, index, CALL_THREAD);
  lua_State *thread = is_known ? ((Member *)call)->thread : lua_tothread(L, index + 1);
  if (UNLIKELY(thread == NULL)) return;
  if (UNLIKELY(call->needs_routing)) hook_reclaim(thread, rt);
  Activation active = activation_new(L, rt, index, call, thread, queue);
  int count = 0;
  int status = switch_to(L, rt, &active, &count);
  if (has_suspended(rt, &active)) return;
  if (has_returned(rt, &active, status, count)) {
    if (is_known) slot_get(L, index, CALL_THREAD);
    slot_clear(L, index, CALL_THREAD);
    take_results(L, rt, &active, count);
    resolve_call(L, rt, &active, count);
  } else {
    call_follow_through(L, rt, &active, status, count);
  }
}

#endif
