/*
 * A first come, first served line of promises. Cancellation may settle one anywhere in the line. It
 * then stays in place and is skipped, until so many have left that the line is worth rebuilding.
 */
#ifndef MICROTASK_WAITLIST_H
#define MICROTASK_WAITLIST_H

#include "../base/fifo.h"
#include "../promise/node.h"

typedef struct Waitlist {
  Fifo line;
  lua_Integer departures; /* since the last rebuilding */
  lua_Integer kept;       /* how many are left of those that the last thinning kept */
} Waitlist;

/* [-0, +1, m] */
INTERNAL Waitlist *waitlist_new(lua_State *L, Runtime *rt);

/* [-0, +0, m] Runs no finalizer. */
INTERNAL void waitlist_add(lua_State *L, Index list, Index promise);

/* [-1, +(0|1), -] Replaces a waitlist with its oldest promise that still waits, if there is one. */
INTERNAL Node *waitlist_take(lua_State *L);

/* [-0, +?, m] Given a promise on top, which it may take out of the line. */
typedef void (*WaiterAction)(lua_State *L, Runtime *rt, Index owner, Index list);

/* [-0, +0, m] Acts on each promise that still waits in the line that is a user value of `owner`. */
INTERNAL void waitlist_thin(lua_State *L, Runtime *rt, Index owner, int line, WaiterAction act);

/* [-0, +0, -] Hears that a promise in the line has stopped waiting. */
INTERNAL void waitlist_note_departure(lua_State *L, Index list);

/* [-0, +0, -] Lets go of the promises that have stopped waiting. */
INTERNAL void waitlist_rebuild(lua_State *L, Index list);

/* [-0, +0, -] Gives back the memory of a line that is empty after having been long. */
INTERNAL void waitlist_trim(lua_State *L, Index list);

/* It may also hold only promises that have left. */
HOT bool waitlist_may_have_waiters(const Waitlist *list) {
  return fifo_size(&list->line) > 0;
}

/* Thinning takes time for each promise, so the line must have doubled since the last. */
HOT bool waitlist_needs_thinning(const Waitlist *list) {
  enum { SHORT_LINE = 32 };
  return fifo_size(&list->line) >= 2 * list->kept + SHORT_LINE;
}

#endif
