/* Reactions: attaching them to a promise, and what those with a handler do as jobs. */
#ifndef MICROTASK_REACTION_H
#define MICROTASK_REACTION_H

#include "job.h"
#include "promise.h"
#include "reaction_list.h"
#include "rejections.h"

/* [-0, +0, m] Notes that somebody will see a settled promise's outcome. */
HOT void mark_handled(lua_State *L, Runtime *rt, Index index, Node *promise) {
  if (UNLIKELY(promise->is_reported)) rejections_handled_late(L, rt, index);
  promise->is_handled = true;
}

/* [-0, +0, m] Makes a settled promise's result the node's input. */
HOT void reaction_take_input(lua_State *L, Runtime *rt, Index index, Node *promise, Index reaction,
                             Node *node) {
  mark_handled(L, rt, index, promise);
  node->input = promise->outcome;
  if (node->role == ROLE_RESUME) return;
  slot_get(L, index, PROMISE_RESULT);
  slot_set(L, reaction, JOB_INPUT);
}

/* [-0, +0, m] Queues a node when the promise settles, which may be now. Its input must be nil. */
INTERNAL void reaction_attach(lua_State *L, Runtime *rt, Index promise, Index reaction);

/* [-0, +1, m] `andThen`. The index of an absent handler is 0. */
INTERNAL void promise_then(lua_State *L, Runtime *rt, Index index, Node *promise,
                           Index on_fulfilled, Index on_rejected);

/* [-0, +1, m] */
INTERNAL void promise_finally(lua_State *L, Runtime *rt, Index promise, Index callback);

/* [-0, +?, m] Settles the promise that the job is, or stands for, with the job's input. */
INTERNAL void reaction_pass(lua_State *L, Runtime *rt, Index job);

/* Each runs the job on top of the stack, and may leave values above it. [-0, +?, e] */
INTERNAL void reaction_run_handler(lua_State *L, Runtime *rt, Index job, Node *node, Index catcher);
INTERNAL void reaction_run_chain(lua_State *L, Runtime *rt, Index first, Node *node, Index catcher,
                                 Queue *queue);
INTERNAL void reaction_run_finally(lua_State *L, Runtime *rt, Index job, Index catcher);
INTERNAL void reaction_run_restore(lua_State *L, Runtime *rt, Index job);

#endif
