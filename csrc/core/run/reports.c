/*
 * A rejection is reported only after the jobs that could still handle it have run. So rejections
 * gather in a list, and each pass takes those that are still unhandled as its batch. One whose
 * realm has another queue with jobs left is held by that queue for a later pass. A report may
 * raise, so the batch is kept in the runtime, and the next pass goes on with it.
 */
#include "reports.h"

#include "../async/relevance.h"
#include "../context/locals.h"
#include "../failure/events.h"
#include "../failure/failure.h"
#include "../failure/origin.h"
#include "../promise/node.h"
#include "../promise/queue.h"

/* [-0, +0, m] Has a rejection wait for its realm's queue, if that has jobs and is not exempt. */
static bool hold_for_queue(lua_State *L, Runtime *rt, Index promise, const Queue *exempt) {
  node_push_context(L, rt, promise);
  replace_with_user_value(L, CONTEXT_REALM);
  replace_with_user_value(L, REALM_QUEUE);
  Index index = lua_gettop(L);
  Queue *queue = lua_touserdata(L, index);
  bool must_wait = queue->ring.size > 0 && queue != exempt;
  if (must_wait) {
    if (!queue->has_held_rejections) {
      lua_newtable(L);
      lua_setiuservalue(L, index, QUEUE_HELD_REJECTIONS);
      queue->has_held_rejections = true;
    }
    Index held = push_user_value(L, index, QUEUE_HELD_REJECTIONS);
    lua_pushvalue(L, promise);
    append_to_list(L, held);
  }
  lua_settop(L, index - 1);
  return must_wait;
}

/* [-0, +0, m] Decides what this pass reports, before its listeners can handle something. */
static void fix_batch(lua_State *L, Runtime *rt, const Queue *exempt) {
  lua_Integer count = rejections_take(L, rt);
  Index list = lua_gettop(L);
  lua_Integer size = 0;
  for (lua_Integer i = 1; i <= count; i++) {
    lua_rawgeti(L, list, i);
    if (node_at(L, -1)->is_handled || hold_for_queue(L, rt, list + 1, exempt))
      lua_pop(L, 1);
    else
      lua_rawseti(L, list, ++size);
  }
  if (size == 0) lua_pushboolean(L, false);
  set_root(L, rt, ROOT_BATCH);
  lua_settop(L, list - 1);
  edit_run_state(rt)->batch_next = 0;
  edit_run_state(rt)->batch_size = size;
}

/* [-0, +0, e] */
static void report_handled_late(lua_State *L, Runtime *rt) {
  lua_Integer count = rejections_take_handled_late(L, rt);
  Index list = lua_gettop(L);
  for (lua_Integer i = 1; i <= count; i++, lua_settop(L, list)) {
    lua_rawgeti(L, list, i);
    Index failure = rejections_push_failure(L, rt, list + 1);
    lua_pushvalue(L, list + 1);
    events_emit_failure(L, rt, EVENT_REJECTION_HANDLED, failure, 1);
  }
  lua_pop(L, 1);
}

/* [-0, +0, -] */
static bool is_contained(lua_State *L, const Runtime *rt, Index promise) {
  node_push_context(L, rt, promise);
  bool contains = context_contains_rejections(L, rt);
  lua_pop(L, 1);
  return contains;
}

/* [-0, +0, e] With `only_if_heard`, one that has no listener waits for a later pass. */
static void report_rejection(lua_State *L, Runtime *rt, Index promise, bool only_if_heard) {
  Node *node = node_at(L, promise);
  Relevance relevance = relevance_of_rejection(L, rt, promise);
  if (relevance == RELEVANCE_EXPECTED) return;
  Index failure = rejections_push_failure(L, rt, promise);
  bool is_heard = failure_is_heard(L, rt, failure, EVENT_UNHANDLED_REJECTION);
  if (!is_heard && only_if_heard) {
    rejections_track(L, rt, promise);
  } else if (relevance == RELEVANCE_SUPPRESSED || (!is_heard && is_contained(L, rt, promise))) {
    report_suppressed(L, rt);
  } else {
    if (!node->is_handled) node->is_reported = true;
    observe_failure(L, rt, failure, EVENT_UNHANDLED_REJECTION);
    if (!is_heard) raise_uncaught(L, rt, failure, "unhandled rejection: ");
    lua_getiuservalue(L, failure, FAILURE_REASON);
    lua_pushvalue(L, promise);
    failure_push_context(L, rt, failure);
    replace_with_user_value(L, CONTEXT_REALM);
    events_emit_failure(L, rt, EVENT_UNHANDLED_REJECTION, failure, 3);
  }
  lua_settop(L, failure - 1);
}

/* [-0, +1, -] */
static void take_from_batch(lua_State *L, Runtime *rt) {
  push_root(L, rt, ROOT_BATCH);
  lua_rawgeti(L, -1, ++edit_run_state(rt)->batch_next);
  lua_remove(L, -2);
  if (run_state(rt)->batch_next >= run_state(rt)->batch_size) clear_root(L, rt, ROOT_BATCH);
}

/* [-0, +0, -] After a report has raised, the rest of its batch may have been handled. */
static void skip_handled(lua_State *L, Runtime *rt) {
  RunState *state = edit_run_state(rt);
  push_root(L, rt, ROOT_BATCH);
  state->batch_size = rejections_skip_handled(L, state->batch_next, state->batch_size);
}

/* As in Node, jobs that `rejectionHandled` listeners queue do not delay this pass's reports. */
bool rejections_report(lua_State *L, Runtime *rt, bool only_if_heard) {
  const RunState *state = run_state(rt);
  if (!rejections_are_waiting(rt)) return false;
  reserve_stack(L, 0);
  const Queue *exempt = default_queue(rt)->ring.size == 0 ? default_queue(rt) : NULL;
  bool is_resumed = state->batch_next < state->batch_size;
  bool has_reported = is_resumed || promise_state(rt)->handled_late_count > 0;
  while (promise_state(rt)->handled_late_count > 0) report_handled_late(L, rt);
  if (is_resumed)
    skip_handled(L, rt);
  else if (promise_state(rt)->rejected_count > 0)
    fix_batch(L, rt, exempt);
  while (state->batch_next < state->batch_size) {
    take_from_batch(L, rt);
    report_rejection(L, rt, lua_gettop(L), only_if_heard);
    lua_pop(L, 1);
    has_reported = true;
  }
  return has_reported;
}

/* [-1, +0, -] For the list on top. */
static lua_Integer count_unhandled(lua_State *L, Runtime *rt, lua_Integer after, lua_Integer last) {
  lua_Integer count = 0;
  for (lua_Integer i = after + 1; i <= last; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, -1, i);
    count += !node_at(L, -1)->is_handled &&
             relevance_of_rejection(L, rt, lua_gettop(L)) != RELEVANCE_EXPECTED;
  }
  lua_pop(L, 1);
  return count;
}

lua_Integer rejections_count(lua_State *L, Runtime *rt) {
  push_root(L, rt, ROOT_REJECTED);
  lua_Integer count = count_unhandled(L, rt, 0, promise_state(rt)->rejected_count);
  push_root(L, rt, ROOT_BATCH);
  return count + count_unhandled(L, rt, run_state(rt)->batch_next, run_state(rt)->batch_size);
}
