/* Reactions: attaching them to a promise, and what those with a handler do as jobs. */
#ifndef MICROTASK_REACTION_H
#define MICROTASK_REACTION_H

#include "job.h"
#include "promise.h"
#include "rejections.h"

/* [-0, +0, m] Notes that somebody will see a settled promise's outcome. */
HOT void mark_handled(lua_State *L, Runtime *rt, Index index, Node *promise) {
  if (UNLIKELY(promise->flags & IS_REPORTED)) rejections_handled_late(L, rt, index);
  promise->flags |= IS_HANDLED;
}

/* [-0, +0, -] Puts a node on a pending promise's list. Its link must be nil. */
HOT void reaction_link(lua_State *L, Index index, Node *promise, Index reaction) {
  if (promise->flags & HAS_REACTION) {
    lua_getiuservalue(L, index, SLOT_RESULT);
    lua_setiuservalue(L, reaction, SLOT_LINK);
    promise->flags |= HAS_MORE_REACTIONS;
  }
  promise->flags |= HAS_REACTION;
  set_user_value(L, index, SLOT_RESULT, reaction);
}

/* [-0, +0, m] Queues a node when the promise settles, which may be now. Its link must be nil. */
INTERNAL void reaction_attach(lua_State *L, Runtime *rt, Index promise, Index reaction);

/* [-0, +0, -] Withdraws a node that is on a pending promise's list, in amortised constant time. */
INTERNAL void reaction_abandon(lua_State *L, Index promise, Index reaction);

/* [-0, +1, m] `andThen`. The index of an absent handler is 0. */
INTERNAL void promise_then(lua_State *L, Runtime *rt, Index index, Node *promise,
                           Index on_fulfilled, Index on_rejected);

/* [-0, +1, m] */
INTERNAL void promise_finally(lua_State *L, Runtime *rt, Index promise, Index callback);

/* [-0, +0, m] Settles `target` with the job's input. */
INTERNAL void reaction_pass(lua_State *L, Runtime *rt, Index job, Index target);

/* Each runs the job on top of the stack, and may leave values above it. [-0, +?, e] */
INTERNAL void reaction_run_handler(lua_State *L, Runtime *rt, Index job, Node *node, Index catcher);
INTERNAL void reaction_run_chain(lua_State *L, Runtime *rt, Index job, Node *node, Index catcher,
                                 Queue *queue);
INTERNAL void reaction_run_finally(lua_State *L, Runtime *rt, Index job, Index catcher);
INTERNAL void reaction_run_restore(lua_State *L, Runtime *rt, Index job);
INTERNAL void reaction_run_adopt(lua_State *L, Runtime *rt, Index job);

#endif
