/*
 * A failure is the result of a rejected promise: the reason, untouched, beside the stack frames
 * that it was raised through. Each await that raises it again adds a failure whose cause is the
 * one before. Frames are recorded raw, and become text only in `frames.c`.
 */
#ifndef MICROTASK_FAILURE_H
#define MICROTASK_FAILURE_H

#include "state.h"

/* The function of frame `i` is user value `FAILURE_FUNCTIONS + i`. */
enum {
  FAILURE_REASON = 1,
  FAILURE_CAUSE,
  FAILURE_SITE,    /* the "file:line" that began the work, for when no frame is the user's */
  FAILURE_CONTEXT, /* see `origin.h` */
  FAILURE_FUNCTIONS
};

typedef struct Frame {
  const char *name; /* owned by the calling frame's function, which is recorded too */
  const char *name_kind;
  int line;
} Frame;

typedef struct Failure {
  const lua_State *thread; /* where it was recorded; only ever compared */
  int frame_count;
  bool was_passed_on; /* its chain has a link that `may_be_passed_on` allowed */
  bool is_truncated;
  bool is_of_coroutine; /* the next failure in its chain is where that was resumed */
  bool is_placed;       /* its context was given to it, and is not that of its frames */
  bool is_foreign;      /* it happened in another state, and its site is its traceback's lines */
  bool is_callers_stop; /* a realm's stop, as raised to whoever called the realm */
  bool was_suppressed;  /* on the first failure of a chain: `suppressedError` has had it */
  Frame frames[];
} Failure;

/* [-0, +0, m] */
INTERNAL void failures_open(lua_State *L, Runtime *rt);

/* [-1, +1, m] Replaces a reason with a failure that has the frames of `thread` from `level` on. */
INTERNAL Failure *failure_record(lua_State *L, Runtime *rt, lua_State *thread, int level);

/* [-1, +1, m] Replaces a reason with a failure that has no frames. */
INTERNAL void failure_wrap(lua_State *L);

/* [-0, +1, m] Pushes a list of a failure and its causes, with the first cause last. */
INTERNAL void failure_push_chain(lua_State *L, Index failure);

/* [-1, +1, m] `failure_record` for the caller's own stack, for a reason given to `reject`. */
INTERNAL void failure_here(lua_State *L, Runtime *rt);

/* [-1, +1, m] Replaces the error of a `lua_pcall` under ROOT_CATCHER with its failure. */
INTERNAL void failure_from_error(lua_State *L, Runtime *rt);

/* [-1, +1, m] Replaces the error that a coroutine has died of with its failure. */
INTERNAL void failure_of_coroutine(lua_State *L, Runtime *rt, Index coroutine);

/* [-1, +1, m] Continues a running coroutine's failure with the frames of its resumer. */
INTERNAL void failure_add_resumer(lua_State *L, Runtime *rt, lua_State *resumer);

/* [-0, +0, -] Makes the text on top the reason of a new failure, as when `wrap` adds a position. */
INTERNAL void failure_reword(lua_State *L, Index failure);

/* [-0, +0, -] Makes `cause` the cause of the failure on top, if both have the same reason. */
INTERNAL void failure_join(lua_State *L, Index cause);

/* [-0, +1, -] Pushes the failure that the running code's last await raised, or else nil. */
INTERNAL void failure_push_last_raised(lua_State *L, Runtime *rt);

/*
 * [-0, +0, m] Remembers a failure whose reason is about to be raised, for the catcher. An async
 * call's thread remembers it until `failure_forget_raised`, and any other only until the next
 * collection.
 */
INTERNAL void failure_remember(lua_State *L, Runtime *rt, Index failure, bool is_in_call);

/* [-0, +0, -] */
INTERNAL void failure_forget_raised(lua_State *L, const Runtime *rt, Index thread);

/* [-0, +0, -] Whether the value at `reason` is the failure's reason. */
INTERNAL bool failure_has_reason(lua_State *L, Index failure, Index reason);

/* [-1, +0, -] Gives the failure the site on top, unless it has one. */
INTERNAL void failure_note_site(lua_State *L, Index failure);

/* [-1, +0, m] Makes the cause of a failure one in another state, whose lines are on top. */
INTERNAL void failure_add_foreign_cause(lua_State *L, Index failure);

#endif
