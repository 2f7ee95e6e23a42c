#include "wait.h"

#include "../base/errors.h"
#include "../context/belongings.h"
#include "../failure/failure.h"
#include "../promise/combinators.h"
#include "../promise/reaction.h"
#include "../timer/task_start.h"

/* Without it, a loop that swallows its cancellation would never let the event loop turn. */
#define LATE_DELAY_MS 1

/*
 * [-0, +0, -] Whether a cancelled member should go on waiting for `source`. It waits for a shield,
 * and for cancelled work that is still cleaning up. Of calls, it waits only for those that started
 * after it. So a callee finishes before its caller does, and two calls can never wait for each
 * other.
 */
static bool is_worth_waiting_for(lua_State *L, const Runtime *rt, Index member, Index source) {
  const Node *node = node_at(L, source);
  if (node->kind == KIND_SHIELD) return true;
  if (!is_one_of(node, MEMBER_KINDS) || (node->kind == KIND_CALL && knows_its_thread(node)))
    return false;
  if (node->kind == KIND_OPERATION) return member_is_cancelled(L, rt, source);
  if (member_at(L, source)->serial <= member_at(L, member)->serial) return false;
  return node->was_cancelled ||
         (node->outcome == OUTCOME_PENDING && member_is_cancelled(L, rt, source));
}

/* [-0, +0, -] */
static void load_failure(lua_State *L, Index waiter, Index failure) {
  Node *node = node_at(L, waiter);
  if (node->role == ROLE_RESUME) node->role = ROLE_INTERRUPT;
  node->input = OUTCOME_REJECTED;
  slot_store(L, waiter, JOB_INPUT, failure);
}

static int enqueue_delayed(lua_State *L) {
  reserve_stack(L, 0);
  job_enqueue(L, runtime_find(L), 1);
  return 0;
}

void wait_delay(lua_State *L, Runtime *rt, lua_CFunction action, Index subject) {
  task_start_own_timer(L, rt, LATE_DELAY_MS, action, subject);
  lua_pop(L, 1);
}

/* Waiting for a pending source lets the loop turn, and a finished result must not be lost. */
static bool needs_no_delay(const Node *source) {
  if (source->outcome == OUTCOME_PENDING) return true;
  return source->outcome != OUTCOME_REJECTED &&
         is_one_of(source, ONLY(KIND_OPERATION) | ONLY(KIND_SHIELD));
}

bool wait_begin_late(lua_State *L, Runtime *rt, Index member, Index waiter, Index source,
                     bool spares_values) {
  Node *node = node_at(L, member);
  if (!node->is_enrolled || !member_push_cancellation(L, rt, member)) return false;
  node->was_cancelled = true;
  Index failure = lua_gettop(L);
  bool is_delayed = true;
  reserve_stack(L, 0);
  if (source == 0) {
    if (!spares_values) load_failure(L, waiter, failure);
  } else if (!is_worth_waiting_for(L, rt, member, source)) {
    rejections_give_up(L, rt, source, failure);
    combinator_loosen(L, rt, source);
    load_failure(L, waiter, failure);
  } else if (needs_no_delay(node_at(L, source))) {
    reaction_attach(L, rt, source, waiter);
    is_delayed = false;
  } else {
    reaction_take_input(L, rt, source, node_at(L, source), waiter, node_at(L, waiter));
  }
  if (is_delayed) wait_delay(L, rt, enqueue_delayed, waiter);
  lua_pop(L, 1);
  return true;
}

/* A promise that an async call returns counts as awaited. */
void wait_run_adoption(lua_State *L, Runtime *rt, Index job) {
  slot_take(L, job, JOB_INPUT);
  node_at(L, job)->role = ROLE_PASS;
  Index source = lua_gettop(L);
  if (node_at(L, job)->is_enrolled) {
    slot_store(L, job, MEMBER_ADOPTED, source);
    if (wait_begin_late(L, rt, job, job, source, false)) return;
  }
  reaction_attach(L, rt, source, job);
}

/*
 * [-0, +2, m] Pushes the member's waiter and its source, and says whether it is on that list. The
 * source is nil if `coroutine.close` has wiped the frame that held it.
 */
static bool push_wait(lua_State *L, Index member) {
  Index waiter = lua_gettop(L) + 1;
  if (!member_push_call(L, member)) lua_copy(L, member, waiter);
  const Node *node = node_at(L, waiter);
  bool is_listed =
      node->input == OUTCOME_PENDING && (node->role == ROLE_PASS || node->role == ROLE_RESUME);
  if (is_listed && node->role == ROLE_PASS)
    slot_get(L, waiter, MEMBER_ADOPTED);
  else if (is_listed && is_awaiting(call_thread(L, waiter)))
    push_awaited(L, call_thread(L, waiter));
  else
    lua_pushnil(L);
  return is_listed;
}

/* A waiter whose source is not known stays on its list, and does nothing when its turn comes. */
void wait_abandon(lua_State *L, Index member) {
  Index waiter = lua_gettop(L) + 1;
  Index source = waiter + 1;
  if (push_wait(L, member) && !lua_isnil(L, source) &&
      reactions_prepare_removal(L, source, waiter)) {
    reactions_remove(L, source, waiter);
  }
  node_at(L, waiter)->role = ROLE_NONE;
  if (is_one_of(node_at(L, waiter), COROUTINE_KINDS)) call_abandon(L, waiter);
  if (node_at(L, waiter)->kind == KIND_GENERATOR) node_at(L, waiter)->is_given_up = true;
  lua_pop(L, 2);
}

void push_closed_failure(lua_State *L, Runtime *rt) {
  push_error(L, rt, "ClosedError", "the coroutine of an async call was closed");
  failure_wrap(L);
}

/* [-0, +0, m] */
static void withdraw(lua_State *L, Runtime *rt, Index waiter, Index source, Index failure) {
  if (!reactions_prepare_removal(L, source, waiter)) return;
  job_reserve(L, rt, waiter, next_serial(rt));
  rejections_give_up(L, rt, source, failure);
  reactions_remove(L, source, waiter);
  load_failure(L, waiter, failure);
  job_enqueue(L, rt, waiter);
  combinator_loosen(L, rt, source);
}

/* A waiter that is already queued keeps its result. The member's next await will raise. */
void wait_interrupt(lua_State *L, Runtime *rt, Index member, Index failure) {
  Index waiter = lua_gettop(L) + 1;
  Index source = waiter + 1;
  bool is_listed = push_wait(L, member);
  if (node_at(L, member)->role == ROLE_FOLLOW) {
    lua_pushvalue(L, failure);
    promise_settle(L, rt, member, OUTCOME_REJECTED);
  } else if (is_listed && lua_isnil(L, source)) {
    push_closed_failure(L, rt);
    wait_abandon(L, member);
    promise_settle(L, rt, member, OUTCOME_REJECTED);
  } else if (is_listed && !is_worth_waiting_for(L, rt, member, source)) {
    withdraw(L, rt, waiter, source, failure);
  }
  lua_settop(L, waiter - 1);
}

/* [-0, +1, m] */
static void push_closed_realm_failure(lua_State *L, Runtime *rt) {
  push_closed_realm_error(L, rt);
  failure_wrap(L);
}

/* A realm's closer. Its argument is a call. */
static int interrupt_visitor(lua_State *L) {
  enum { CALL = 1, MEMBER, FAILURE };
  Runtime *rt = runtime_find(L);
  reserve_stack(L, 0);
  call_push_member(L, CALL);
  push_closed_realm_failure(L, rt);
  if (!lua_isnil(L, MEMBER) && call_thread(L, CALL) != NULL) wait_interrupt(L, rt, MEMBER, FAILURE);
  return 0;
}

bool wait_begin_visiting(lua_State *L, Runtime *rt, Index call, Index source) {
  Index top = lua_gettop(L);
  bool is_late = current_context(rt)->realm->is_closed;
  reserve_stack(L, 0);
  if (is_late) {
    push_closed_realm_failure(L, rt);
    if (source != 0) rejections_give_up(L, rt, source, top + 1);
    load_failure(L, call, top + 1);
    wait_delay(L, rt, enqueue_delayed, call);
  } else if (source != 0 && node_at(L, source)->outcome == OUTCOME_PENDING) {
    lua_pushcfunction(L, interrupt_visitor);
    realm_own(L, rt, call, top + 1, 0);
  }
  lua_settop(L, top);
  return is_late;
}

void wait_end_visiting(lua_State *L, const Runtime *rt) {
  Index call = lua_gettop(L) + 1;
  activation_push_call(L, async_state(rt)->active);
  context_push_part(L, rt, CONTEXT_REALM);
  replace_with_user_value(L, REALM_CLOSERS);
  set_remove(L, call);
  lua_pop(L, 2);
}
