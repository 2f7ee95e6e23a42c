#include "inbox.h"

#include "../async/cancel.h"
#include "../async/enrolment.h"
#include "../async/operation.h"
#include "../async/resume.h"
#include "../async/scope_work.h"
#include "../base/errors.h"
#include "../promise/combinators.h"
#include "../timer/task.h"
#include "../timer/task_start.h"

enum {
  INBOX_PROMISE = 1,
  INBOX_VALUE, /* that was posted, until the completion runs */
  INBOX_DETAIL,
  INBOX_KEPT,
  INBOX_DRIVER,
  INBOX_STOP,
  INBOX_TASK
};

typedef struct Inbox {
  Node *operation; /* NULL while none waits */
  Task *task;
  int posted_count;   /* of values: the value, and the detail if there is one */
  bool may_set_aside; /* its driver has an `onRejoin`, which is not running */
} Inbox;

/* [-0, +0, -] Has the completion count as a task of the realm that waits for it. */
static void lend_task(lua_State *L, const Runtime *rt, Index index) {
  Index task = push_user_value(L, index, INBOX_TASK);
  node_push_context(L, rt, push_user_value(L, index, INBOX_PROMISE));
  lua_setiuservalue(L, task, TASK_CONTEXT);
  lua_pop(L, 2);
}

/* [-0, +0, -] Undoes that. The next reader must not wait among the tasks of that realm. */
static void reclaim_task(lua_State *L, Runtime *rt, Index index, const Inbox *inbox) {
  Index task = push_user_value(L, index, INBOX_TASK);
  clear_user_value(L, task, TASK_CONTEXT);
  if (inbox->task->state == TASK_IN_LIST) task_refresh(L, rt, task);
  lua_pop(L, 1);
}

/* [-0, +(1+n), -] Empties an inbox. Pushes its promise and what was posted, and counts that. */
static int empty(lua_State *L, Runtime *rt, Index index, Inbox *inbox) {
  int count = inbox->posted_count;
  if (UNLIKELY(inbox->operation->needs_routing)) reclaim_task(L, rt, index, inbox);
  for (int slot = INBOX_PROMISE; slot <= INBOX_PROMISE + count; slot++) {
    lua_getiuservalue(L, index, slot);
    clear_user_value(L, index, slot);
  }
  clear_user_value(L, index, INBOX_KEPT);
  inbox->operation = NULL;
  inbox->posted_count = 0;
  edit_sync_state(rt)->expecting_inboxes--;
  return count;
}

/* [-0, +0, -] Has an operation wait in an empty inbox. */
HOT void fill_inbox(lua_State *L, Runtime *rt, Index index, Index promise, Index kept) {
  Inbox *inbox = lua_touserdata(L, index);
  Node *operation = node_at(L, promise);
  if (operation->is_enrolled) {
    lua_getiuservalue(L, index, INBOX_STOP);
    slot_set(L, promise, OPERATION_STOP);
  }
  set_user_value(L, index, INBOX_PROMISE, promise);
  set_user_value(L, index, INBOX_KEPT, kept);
  edit_sync_state(rt)->expecting_inboxes += inbox->operation == NULL;
  inbox->operation = operation;
}

/* [-0, +2, e] Pushes a method of the driver's, and the driver. */
static void push_driver_method(lua_State *L, Index index, const char *name) {
  lua_getfield(L, push_user_value(L, index, INBOX_DRIVER), name);
  lua_insert(L, -2);
}

/* [-0, +n, e] Empties an inbox. What was on its way goes to `onCancel`, which gives the results. */
static void give_back(lua_State *L, Runtime *rt, Index index, int results) {
  push_driver_method(L, index, "onCancel");
  Index promise = lua_gettop(L) + 1;
  empty(L, rt, index, lua_touserdata(L, index));
  lua_settop(L, promise + 2);
  lua_remove(L, promise);
  lua_call(L, 3, results);
}

/* Upvalue 2 is the inbox. */
static int stop_expecting(lua_State *L) {
  lua_pushvalue(L, lua_upvalueindex(2));
  give_back(L, upvalue_runtime(L), lua_gettop(L), 0);
  return 0;
}

/*
 * The source of an operation that is set aside. Its upvalues from 2 are the inbox, the value to
 * keep and the result of `onCancel`. The program may not have attached its waiter yet, so the
 * operation counts as wanted until `onRejoin` returns.
 */
static int expect_again(lua_State *L) {
  enum { PROMISE = 1, KEPT, INBOX };
  Runtime *rt = upvalue_runtime(L);
  reserve_stack(L, 0);
  lua_pushvalue(L, lua_upvalueindex(3));
  lua_pushvalue(L, lua_upvalueindex(2));
  Inbox *inbox = lua_touserdata(L, INBOX);
  if (inbox_is_wanted(L, rt, INBOX)) {
    push_error(L, rt, "AbortError", "it was abandoned, and a later one is waiting in its place");
    node_at(L, PROMISE)->is_resolved = true;
    promise_reject(L, rt, PROMISE);
    return 0;
  }
  push_driver_method(L, INBOX, "onRejoin");
  lua_pushvalue(L, lua_upvalueindex(4));
  fill_inbox(L, rt, INBOX, PROMISE, KEPT);
  inbox->may_set_aside = false;
  int status = call_without_await(L, rt, 2, 0, 0, "an inbox's onRejoin");
  inbox->may_set_aside = true;
  if (status != LUA_OK) inbox_settle(L, rt, INBOX, true);
  return 0;
}

/* [-0, +0, e] */
static void set_inbox_aside(lua_State *L, Runtime *rt, Index index, Index promise) {
  reserve_stack(L, 0);
  lua_pushvalue(L, index);
  lua_getiuservalue(L, index, INBOX_KEPT);
  lua_pushnil(L);
  push_closure(L, rt, expect_again, 3);
  Index source = lua_gettop(L);
  const Inbox *inbox = lua_touserdata(L, index);
  const Node *node = node_at(L, promise);
  if (inbox->operation == node && node->is_enrolled) member_leave(L, rt, promise);
  /* Both steps may have run a finalizer that settled it, cancelled it, or began to wait for it. */
  if (inbox->operation == node && promise_is_abandoned(L, rt, promise)) {
    operation_set_aside(L, rt, promise, source);
    give_back(L, rt, index, 1);
    lua_setupvalue(L, source, 4);
  } else if (inbox->operation == node) {
    member_enrol(L, rt, promise);
    member_interrupt(L, rt, promise);
  }
  lua_pop(L, 1);
}

void inbox_rejoin(lua_State *L, Index source, Index operation) {
  lua_pushvalue(L, source);
  lua_pushvalue(L, operation);
  lua_call(L, 1, 0);
}

bool inbox_is_wanted(lua_State *L, Runtime *rt, Index index) {
  const Inbox *inbox = lua_touserdata(L, index);
  if (inbox->operation == NULL || !inbox->may_set_aside) return inbox->operation != NULL;
  Index promise = push_user_value(L, index, INBOX_PROMISE);
  if (UNLIKELY(promise_is_abandoned(L, rt, promise))) set_inbox_aside(L, rt, index, promise);
  lua_pop(L, 1);
  return inbox->operation != NULL;
}

/* The task's action. Upvalue 2 is the inbox. */
static int deliver_posted(lua_State *L) {
  enum { PROMISE = 1 };
  Inbox *inbox = lua_touserdata(L, lua_upvalueindex(2));
  Runtime *rt = upvalue_runtime(L);
  if (!inbox_is_wanted(L, rt, lua_upvalueindex(2)) || inbox->posted_count == 0) return 0;
  Node *operation = inbox->operation;
  int count = empty(L, rt, lua_upvalueindex(2), inbox);
  operation->is_resolved = true;
  promise_resolve_node(L, rt, PROMISE, operation, count);
  reserve_stack(L, 0);
  call_resume_early(L, rt);
  return 0;
}

void inbox_new(lua_State *L, Runtime *rt, Index driver) {
  Inbox *inbox = push_object(L, rt, TYPE_INBOX, sizeof *inbox, INBOX_TASK);
  Index index = lua_gettop(L);
  *inbox = (Inbox){.may_set_aside = lua_getfield(L, driver, "onRejoin") != LUA_TNIL};
  lua_pop(L, 1);
  set_user_value(L, index, INBOX_DRIVER, driver);
  lua_pushvalue(L, index);
  push_closure(L, rt, stop_expecting, 1);
  lua_setiuservalue(L, index, INBOX_STOP);
  lua_pushvalue(L, index);
  push_closure(L, rt, deliver_posted, 1);
  inbox->task = task_new_completion(L, rt);
  lua_setiuservalue(L, index, INBOX_TASK);
}

void inbox_expect(lua_State *L, Runtime *rt, Index index, Index kept) {
  if (inbox_is_wanted(L, rt, index)) {
    lua_pushnil(L);
    return;
  }
  if (operation_begin(L, rt) == NULL) return;
  Index promise = lua_gettop(L);
  member_enrol(L, rt, promise);
  fill_inbox(L, rt, index, promise, kept);
  if (UNLIKELY(rt->features & FEATURE_OBSERVED)) {
    observe_wait(L, rt, promise, "io", push_user_value(L, index, INBOX_DRIVER));
    lua_pop(L, 1);
  }
}

bool inbox_post(lua_State *L, Runtime *rt, Index index) {
  Inbox *inbox = lua_touserdata(L, index);
  if (inbox->operation == NULL || inbox->posted_count > 0) return false;
  inbox->posted_count = lua_gettop(L) - index;
  for (int slot = INBOX_PROMISE + inbox->posted_count; slot > INBOX_PROMISE; slot--)
    lua_setiuservalue(L, index, slot);
  if (UNLIKELY(inbox->operation->needs_routing)) lend_task(L, rt, index);
  task_schedule(L, rt, push_user_value(L, index, INBOX_TASK), inbox->task);
  return true;
}

void inbox_settle(lua_State *L, Runtime *rt, Index index, bool is_rejected) {
  Inbox *inbox = lua_touserdata(L, index);
  if (inbox->operation == NULL) return;
  Index promise = index + 1;
  int count = lua_gettop(L) - index;
  inbox->operation->is_resolved = true;
  empty(L, rt, index, inbox);
  lua_settop(L, promise + count);
  lua_insert(L, promise);
  if (is_rejected)
    promise_reject(L, rt, promise);
  else
    promise_resolve(L, rt, promise, count);
  lua_settop(L, index);
}

void inbox_push_promise(lua_State *L, Index inbox) {
  lua_getiuservalue(L, inbox, INBOX_PROMISE);
}
