#include "resume.h"

#include "../base/repair_list.h"
#include "../promise/queue.h"
#include "generator.h"
#include "resumption.h"
#include "wait.h"

static void refuse_yield(lua_State *L, lua_Debug *event) {
  (void)event;
  hook_withdraw(L, runtime_find(L), HOOK_BARE_YIELD);
  luaL_where(L, 1);
  lua_pushliteral(L, "cannot coroutine.yield out of an async function: "
                     "use await, or yield in an asyncGenerator");
  lua_concat(L, 2);
  lua_error(L);
}

/* Only a hook can make `coroutine.yield` raise, so that the body unwinds as for any error. */
static int answer_bare_yields(lua_State *L, Runtime *rt, Activation *active, int *count) {
  int status = LUA_YIELD;
  while (status == LUA_YIELD && active->state == CALL_RUNNING) {
    lua_pop(active->thread, *count);
    hook_request(active->thread, rt, HOOK_BARE_YIELD,
                 (HookRequest){.callback = refuse_yield, .mask = LUA_MASKRET});
    *count = 0;
    status = switch_to(L, rt, active, count);
  }
  return status;
}

/* [-0, +1, m] Fails a call whose coroutine has died without reaching its catcher. */
COLD static void fail_dead_call(lua_State *L, Runtime *rt, Activation *active) {
  if (lua_status(active->thread) == LUA_OK) {
    push_closed_failure(L, rt);
  } else {
    lua_xmove(active->thread, L, 1);
    failure_wrap(L);
  }
  call_abandon(L, active->index);
  active->state = CALL_FAILED;
}

/* [-0, +count, m] Takes what a coroutine has stopped with. Its state then says what that is. */
static int take_stop(lua_State *L, Runtime *rt, Activation *active, int status, int count) {
  if (status == LUA_YIELD) status = answer_bare_yields(L, rt, active, &count);
  if (status != LUA_OK && status != LUA_YIELD) {
    fail_dead_call(L, rt, active);
    return 1;
  }
  reserve_stack(L, count);
  if (status == LUA_YIELD) {
    lua_xmove(active->thread, L, count);
    return count;
  }
  slot_take(L, active->index, CALL_THREAD);
  take_results(L, rt, active, count);
  if (active->state != CALL_FAILED) active->state = CALL_RETURNED;
  return count;
}

/* [-0, +0, e] Gets the call on top ready to run. Returns its argument count, or else NOT_READY. */
static int prepare_to_start(lua_State *L, Runtime *rt, Index call) {
  if (node_at(L, call)->kind == KIND_GENERATOR) return generator_prepare(L, rt, call);
  if (rt->features & FEATURE_OBSERVED) observe_subject(L, rt, "start", call);
  return lua_gettop(call_thread(L, call)) - 1;
}

/* [-count, +0, e] Acts on how the coroutine stopped. Returns as `prepare_to_start` does. */
static int conclude_run(lua_State *L, Runtime *rt, const Activation *active, int count) {
  if (rt->features & FEATURE_OBSERVED) {
    bool is_suspended = active->state == CALL_AWAITING || active->state == CALL_YIELDED;
    observe_subject(L, rt, is_suspended ? "suspend" : "end", active->index);
  }
  if (active->state == CALL_AWAITING) return NOT_READY;
  if (active->call->kind == KIND_GENERATOR) {
    generator_answer(L, rt, active->index, active->state);
    return generator_prepare(L, rt, active->index);
  }
  if (active->state == CALL_RETURNED)
    resolve_call(L, rt, active, count);
  else
    promise_settle(L, rt, active->index, OUTCOME_REJECTED);
  return NOT_READY;
}

/* Moves the activation to the callee above it on the stack, or to the caller below. */
static void shift(lua_State *L, Activation *active, int levels) {
  active->index += levels;
  active->delegators += levels;
  active->depth += levels;
  active->call = node_at(L, active->index);
  lua_settop(L, active->index);
}

/* [-0, +0, -] Returns as `switch_to` does, for whichever call the activation has moved to. */
static int switch_anew(lua_State *L, Runtime *rt, Activation *active, int *count) {
  active->thread = call_thread(L, active->index);
  active->context = node_context(L, rt, active->index);
  active->state = CALL_RUNNING;
  if (active->call->needs_routing) hook_reclaim(active->thread, rt);
  return switch_to(L, rt, active, count);
}

void call_follow_through(lua_State *L, Runtime *rt, Activation *active, int status, int count) {
  int note = repair_note(L, rt, active->index);
  for (;;) {
    lua_settop(L, active->index);
    count = take_stop(L, rt, active, status, count);
    if (active->state == CALL_DELEGATING) {
      shift(L, active, 1);
      count = prepare_to_start(L, rt, active->index);
    } else {
      count = conclude_run(L, rt, active, count);
    }
    if (count == NOT_READY) {
      if (active->delegators == 0) break;
      shift(L, active, -1);
      count = 0;
    }
    status = switch_anew(L, rt, active, &count);
  }
  repair_dismiss(rt, note);
}

void call_begin(lua_State *L, Runtime *rt, Queue *queue) {
  Index index = lua_gettop(L);
  int count = prepare_to_start(L, rt, index);
  if (count == NOT_READY) return;
  Activation active = activation_new(L, rt, index, node_at(L, index), NULL, queue);
  int status = switch_anew(L, rt, &active, &count);
  if (!has_suspended(rt, &active)) call_follow_through(L, rt, &active, status, count);
}

void call_interrupt(lua_State *L, Runtime *rt, Index index, Index failure, Queue *queue) {
  lua_State *thread = call_thread(L, index);
  if (thread == NULL) return;
  Activation active = activation_new(L, rt, index, node_at(L, index), thread, queue);
  int count = is_awaiting(thread);
  active.state = CALL_INTERRUPTED;
  if (active.call->needs_routing) hook_reclaim(thread, rt);
  lua_pushvalue(L, failure);
  lua_xmove(L, thread, count);
  int status = switch_to(L, rt, &active, &count);
  call_follow_through(L, rt, &active, status, count);
}

void call_resume_early(lua_State *L, Runtime *rt) {
  Queue *queue = default_queue(rt);
  lua_State *holder = promise_state(rt)->ring_stack;
  if (queue->ring.size != 1 || !can_take_head_start(rt)) return;
  int type = ring_peek(holder, &queue->ring, 1);
  lua_xmove(holder, L, 1);
  Index index = lua_gettop(L);
  Node *call = node_at(L, index);
  if (type != LUA_TUSERDATA || call->role != ROLE_RESUME || call->needs_routing) return;
  ring_clear(holder, &queue->ring, 1);
  queue_take_head_start(queue);
  node_enter_context(L, rt, index, call);
  call_resume(L, rt, index, call, queue);
}

static int return_launched(lua_State *L, Runtime *rt) {
  lua_settop(L, LAUNCH_RESULT);
  lua_pushvalue(L, LAUNCH_CONTEXT);
  context_enter(L, rt);
  return 1;
}

static int end_delegation(lua_State *L, int status, lua_KContext unused) {
  (void)status, (void)unused;
  Runtime *rt = runtime_find(L);
  if (running_call(L, rt) != NULL) return return_launched(L, rt);
  lua_settop(L, LAUNCH_RESULT + 1);
  return lua_yieldk(L, 0, 0, end_delegation);
}

int call_launch(lua_State *L, Runtime *rt, Index result) {
  lua_copy(L, result, LAUNCH_RESULT);
  if (lua_gettop(L) != LAUNCH_CALL) {
    lua_copy(L, -1, LAUNCH_CALL);
    lua_settop(L, LAUNCH_CALL);
  }
  if (!is_one_of(node_at(L, LAUNCH_CALL), COROUTINE_KINDS)) return return_launched(L, rt);
  Activation *caller = async_state(rt)->active;
  if (caller != NULL && caller->nesting >= MAX_NESTING && suspendable_call(L, rt) != NULL) {
    calls_enrol_running(L, rt);
    push_own_mark(L);
    lua_insert(L, LAUNCH_CALL);
    caller->state = CALL_DELEGATING;
    return lua_yieldk(L, 1, 0, end_delegation);
  }
  call_begin(L, rt, NULL);
  return return_launched(L, rt);
}
