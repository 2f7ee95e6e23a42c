#include "repair.h"

#include "../async/cancel.h"
#include "../async/resume.h"
#include "../async/scope.h"
#include "../async/scope_work.h"
#include "../async/wait.h"
#include "../base/repair_list.h"
#include "../debug/steps.h"
#include "../realm/realm.h"
#include "../sync/channel.h"
#include "../sync/group.h"
#include "../sync/semaphore.h"

/* The stack of `repair_all`. */
enum { REPAIR_FAILURE = 1, REPAIR_SUBJECT };

/* [-0, +1, -] Pushes the promise that a node's job would have settled, or else nil. */
static const Node *push_lost_promise(lua_State *L, Index node) {
  lua_pushvalue(L, node);
  if (node_at(L, node)->kind != KIND_WATCHER) {
    replace_with_promise_of_job(L);
  } else {
    replace_with_slot(L, WATCHER_GROUP);
    replace_with_user_value(L, GROUP_SCOPE);
    replace_with_user_value(L, SCOPE_PROMISE);
  }
  return node_at(L, -1);
}

/* [-0, +?, e] Nothing else will ever settle it, so it rejects. A scope stops its work first. */
static void reject_lost(lua_State *L, Runtime *rt, Index index, const Node *promise) {
  if (promise->outcome != OUTCOME_PENDING) {
    if (promise->is_enrolled) member_leave(L, rt, index);
    return;
  }
  if (promise->kind == KIND_SCOPE_PROMISE)
    cancel_scope(L, rt, slot_push(L, index, PROMISE_SCOPE), REPAIR_FAILURE);
  if (is_one_of(promise, MEMBER_KINDS)) wait_abandon(L, index);
  lua_pushvalue(L, REPAIR_FAILURE);
  promise_settle(L, rt, index, OUTCOME_REJECTED);
}

/* [-0, +?, e] */
static void repair_node(lua_State *L, Runtime *rt) {
  const Node *promise = push_lost_promise(L, REPAIR_SUBJECT);
  if (promise != NULL) reject_lost(L, rt, lua_gettop(L), promise);
  Node *node = node_at(L, REPAIR_SUBJECT);
  if (node->kind != KIND_GENERATOR) return;
  /* The generator has ended, and answers the requests behind that one accordingly. */
  call_abandon(L, REPAIR_SUBJECT);
  node->is_given_up = true;
  lua_settop(L, REPAIR_SUBJECT);
  call_begin(L, rt, NULL);
  context_reset(L, rt);
}

/* [-0, +0, e] A timer of the runtime's own does nothing that could not be done again. */
static void repair_task(lua_State *L) {
  if (((Task *)lua_touserdata(L, REPAIR_SUBJECT))->state == TASK_CANCELLED) return;
  lua_getiuservalue(L, REPAIR_SUBJECT, TASK_ACTION);
  lua_getiuservalue(L, REPAIR_SUBJECT, TASK_ARGUMENTS);
  lua_call(L, 1, 0);
}

/* A note stays until its repair has got through, so each repair is safe to repeat. */
static int repair_all(lua_State *L) {
  Runtime *rt = runtime_find(L);
  reserve_stack(L, 0);
  if (realm_state(rt)->has_realms_to_unwind) realms_finish_closing(L, rt);
  lua_pushliteral(L, "not enough memory");
  failure_wrap(L);
  for (int place; (place = rt->repair_count) > 0; lua_settop(L, REPAIR_FAILURE)) {
    lua_pushvalue(rt->repairs, place);
    lua_xmove(rt->repairs, L, 1);
    if (test_type(L, rt, REPAIR_SUBJECT, TYPE_SCOPE))
      cancel_again(L, rt, REPAIR_SUBJECT);
    else if (test_type(L, rt, REPAIR_SUBJECT, TYPE_TASK))
      repair_task(L);
    else if (test_type(L, rt, REPAIR_SUBJECT, TYPE_CHANNEL))
      channel_close(L, rt, REPAIR_SUBJECT);
    else if (test_type(L, rt, REPAIR_SUBJECT, TYPE_SEMAPHORE))
      semaphore_serve(L, rt, REPAIR_SUBJECT);
    else
      repair_node(L, rt);
    repair_dismiss(rt, place);
  }
  return 0;
}

void repairs_run(lua_State *L, Runtime *rt) {
  lua_pushcfunction(L, repair_all);
  int status = lua_pcall(L, 0, 0, 0);
  context_reset(L, rt);
  if (status == LUA_ERRMEM)
    lua_pop(L, 1);
  else if (status != LUA_OK)
    lua_error(L);
}
