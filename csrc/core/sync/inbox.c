#include "inbox.h"

#include "../async/enrolment.h"
#include "../async/operation.h"
#include "../async/resume.h"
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
  int posted_count; /* of values: the value, and the detail if there is one */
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

/* Upvalue 2 is the inbox. A value that was on its way goes back to the driver. */
static int stop_expecting(lua_State *L) {
  enum { INBOX = 1, DRIVER, PROMISE, VALUE, DETAIL };
  lua_settop(L, 0);
  lua_pushvalue(L, lua_upvalueindex(2));
  lua_getiuservalue(L, INBOX, INBOX_DRIVER);
  empty(L, upvalue_runtime(L), INBOX, lua_touserdata(L, INBOX));
  lua_settop(L, DETAIL);
  lua_getfield(L, DRIVER, "onCancel");
  lua_pushvalue(L, DRIVER);
  lua_pushvalue(L, VALUE);
  lua_pushvalue(L, DETAIL);
  lua_call(L, 3, 0);
  return 0;
}

/* The task's action. Upvalue 2 is the inbox. */
static int deliver_posted(lua_State *L) {
  enum { PROMISE = 1 };
  Inbox *inbox = lua_touserdata(L, lua_upvalueindex(2));
  Node *operation = inbox->operation;
  if (inbox->posted_count == 0) return 0;
  Runtime *rt = upvalue_runtime(L);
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
  *inbox = (Inbox){0};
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
  Inbox *inbox = lua_touserdata(L, index);
  if (inbox->operation != NULL) {
    lua_pushnil(L);
    return;
  }
  Node *operation = operation_begin(L, rt);
  if (operation == NULL) return;
  Index promise = lua_gettop(L);
  member_enrol(L, rt, promise);
  if (operation->is_enrolled) {
    lua_getiuservalue(L, index, INBOX_STOP);
    slot_set(L, promise, OPERATION_STOP);
  }
  set_user_value(L, index, INBOX_PROMISE, promise);
  set_user_value(L, index, INBOX_KEPT, kept);
  edit_sync_state(rt)->expecting_inboxes += inbox->operation == NULL;
  inbox->operation = operation;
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
