/* A waiter has what it acts for in TARGET, and the promise that it is listed on in HANDLER. */
#include "wait.h"

#include "../promise/reaction.h"
#include "../timer/task.h"
#include "cancel.h"
#include "member.h"

/* Without it, a loop that swallows its cancellation would never let the event loop turn. */
#define LATE_DELAY_MS 1

static const Member *member_at(lua_State *L, Index index) {
  return lua_touserdata(L, index);
}

/* [-0, +0, -] Whether a cancelled member should go on waiting for `source`. */
static bool is_worth_waiting_for(lua_State *L, Index member, Index source) {
  const Node *node = node_at(L, source);
  if (node->origin == ORIGIN_PLAIN) return false;
  if (node->origin == ORIGIN_SHIELD) return true;
  if (node->origin == ORIGIN_OPERATION) return member_is_cancelled(L, source);
  if (node->origin != ORIGIN_SCOPE && !(node->flags & HAS_CONTEXT)) return false;
  /* Waiting only for the younger lets a callee clean up first, and breaks every cycle. */
  if (member_at(L, source)->serial <= member_at(L, member)->serial) return false;
  return member_at(L, source)->was_cancelled ||
         (node->outcome == OUTCOME_PENDING && member_is_cancelled(L, source));
}

/* [-0, +0, m] */
static void give_up(lua_State *L, Runtime *rt, Index source, Index failure) {
  push_root(L, rt, ROOT_GIVEN_UP);
  lua_pushvalue(L, source);
  lua_pushvalue(L, failure);
  lua_rawset(L, -3);
  lua_pop(L, 1);
  node_at(L, source)->flags |= IS_GIVEN_UP;
}

/* [-0, +0, -] */
static void load_failure(lua_State *L, Index waiter, Index failure) {
  Node *node = node_at(L, waiter);
  node->input = OUTCOME_REJECTED;
  node->flags |= IS_GIVEN_UP;
  set_user_value(L, waiter, SLOT_LINK, failure);
}

static int enqueue_delayed(lua_State *L) {
  reserve_stack(L, 0);
  lua_pushvalue(L, lua_upvalueindex(2));
  job_enqueue(L, upvalue_runtime(L), lua_gettop(L));
  return 0;
}

static int interrupt_delayed(lua_State *L) {
  reserve_stack(L, 0);
  lua_pushvalue(L, lua_upvalueindex(2));
  member_interrupt(L, upvalue_runtime(L), lua_gettop(L));
  return 0;
}

/* [-0, +0, m] */
static void delay(lua_State *L, Runtime *rt, lua_CFunction action, Index subject) {
  lua_pushvalue(L, subject);
  push_closure(L, rt, action, 1);
  task_start_own_timer(L, rt, LATE_DELAY_MS);
  lua_pop(L, 1);
}

void wait_interrupt_later(lua_State *L, Runtime *rt, Index member) {
  delay(L, rt, interrupt_delayed, member);
}

/* [-0, +(0|1), -] Begins a wait: pushes the failure if the member is already cancelled. */
static bool is_late(lua_State *L, Index member, Index waiter) {
  if (!(node_at(L, member)->flags & IS_ENROLLED)) return false;
  set_user_value(L, member, SLOT_EXTRA, waiter);
  if (!member_push_cancellation(L, member)) return false;
  ((Member *)lua_touserdata(L, member))->was_cancelled = true;
  return true;
}

static void listen_to(lua_State *L, Runtime *rt, Index waiter, Index source) {
  set_user_value(L, waiter, SLOT_HANDLER, source);
  reaction_attach(L, rt, source, waiter);
}

/* A completed operation or shield has a result that must not be lost, and no reason to give. */
static bool needs_no_delay(const Node *source) {
  if (source->outcome == OUTCOME_PENDING) return true;
  return source->outcome != OUTCOME_REJECTED &&
         (source->origin == ORIGIN_OPERATION || source->origin == ORIGIN_SHIELD);
}

static void begin_late(lua_State *L, Runtime *rt, Index member, Index waiter, Index source) {
  Index failure = lua_gettop(L);
  Node *node = node_at(L, source);
  if (!is_worth_waiting_for(L, member, source)) {
    give_up(L, rt, source, failure);
    load_failure(L, waiter, failure);
  } else if (needs_no_delay(node)) {
    listen_to(L, rt, waiter, source);
    return;
  } else {
    mark_handled(L, rt, source, node);
    node_at(L, waiter)->input = node->outcome;
    lua_getiuservalue(L, source, SLOT_RESULT);
    lua_setiuservalue(L, waiter, SLOT_LINK);
  }
  delay(L, rt, enqueue_delayed, waiter);
}

void wait_begin(lua_State *L, Runtime *rt, Index member, Index waiter, Index source) {
  if (is_late(L, member, waiter)) {
    begin_late(L, rt, member, waiter, source);
    lua_pop(L, 1);
  } else {
    listen_to(L, rt, waiter, source);
  }
}

void wait_for_tick(lua_State *L, Runtime *rt, Index member, Index waiter, bool is_spared) {
  if (is_late(L, member, waiter)) {
    if (!is_spared) load_failure(L, waiter, lua_gettop(L));
    lua_pop(L, 1);
    delay(L, rt, enqueue_delayed, waiter);
  } else {
    job_enqueue(L, rt, waiter);
  }
}

void wait_for_thenable(lua_State *L, Runtime *rt, Index member, Index job) {
  if (!is_late(L, member, job)) return;
  lua_pop(L, 1);
  wait_interrupt_later(L, rt, member);
}

/* [-0, +2, -] Pushes the member's waiter and its source, and says whether it is listed there. */
static bool push_wait(lua_State *L, Index member) {
  if (lua_getiuservalue(L, member, SLOT_EXTRA) != LUA_TUSERDATA) {
    lua_pushnil(L);
    return false;
  }
  Role role = node_at(L, -1)->role;
  lua_getiuservalue(L, -1, SLOT_HANDLER);
  if (role != ROLE_RESUME_FOR && role != ROLE_PASS_FOR) return false;
  return !lua_isnil(L, -1) && node_at(L, -1)->outcome == OUTCOME_PENDING;
}

static void withdraw(lua_State *L, Index waiter, Index source) {
  clear_user_value(L, waiter, SLOT_HANDLER);
  reaction_abandon(L, source, waiter);
}

void wait_withdraw(lua_State *L, Index member) {
  Index waiter = lua_gettop(L) + 1;
  if (push_wait(L, member)) withdraw(L, waiter, waiter + 1);
  lua_pop(L, 2);
}

/* [-0, +0, m] The withdrawn waiter may stay on its list for a while, so a copy becomes the job. */
static void replace_waiter(lua_State *L, Runtime *rt, Index copy, Index waiter, Index failure) {
  *node_at(L, copy) = *node_at(L, waiter);
  lua_getiuservalue(L, waiter, SLOT_TARGET);
  lua_setiuservalue(L, copy, SLOT_TARGET);
  lua_getiuservalue(L, waiter, SLOT_CONTEXT);
  lua_setiuservalue(L, copy, SLOT_CONTEXT);
  load_failure(L, copy, failure);
  job_reserve(L, rt, copy);
  give_up(L, rt, waiter + 1, failure);
  withdraw(L, waiter, waiter + 1);
  job_enqueue(L, rt, copy);
}

/* A waiter that is already queued keeps its result. The member's next await will raise. */
void wait_interrupt(lua_State *L, Runtime *rt, Index member, Index failure) {
  lua_newuserdatauv(L, sizeof(Node), SLOT_CONTEXT);
  Index copy = lua_gettop(L);
  Index waiter = copy + 1;
  if (push_wait(L, member)) {
    if (!is_worth_waiting_for(L, member, waiter + 1)) replace_waiter(L, rt, copy, waiter, failure);
  } else if (!lua_isnil(L, waiter) && node_at(L, waiter)->role == ROLE_THENABLE) {
    lua_pushvalue(L, failure);
    promise_settle(L, rt, member, OUTCOME_REJECTED);
  }
  lua_settop(L, copy - 1);
}
