/*
 * What was left half done when memory ran out, such as a call that has ended and whose promise has
 * not settled. Code notes its subject before it allocates, and dismisses the note when it is done.
 * An error skips that, so the notes that remain between two jobs are for `run/repair.c` to act on.
 * They are on the stack of a thread that never runs, so that making one needs no memory.
 */
#ifndef MICROTASK_REPAIR_LIST_H
#define MICROTASK_REPAIR_LIST_H

#include "runtime.h"

/* Notes nest no deeper than resumes do, and each error leaves only those that it has passed. */
#define MAX_REPAIRS 512

/* [-0, +0, -] Gives the note's place, or 0 if the list is full. */
HOT int repair_note(lua_State *L, Runtime *rt, int subject) {
  if (UNLIKELY(rt->repair_count == MAX_REPAIRS)) return 0;
  lua_pushvalue(L, subject);
  lua_xmove(L, rt->repairs, 1);
  return ++rt->repair_count;
}

HOT void repair_dismiss(Runtime *rt, int place) {
  if (UNLIKELY(place == 0)) return;
  if (UNLIKELY(place < rt->repair_count)) lua_rotate(rt->repairs, place, -1);
  lua_settop(rt->repairs, --rt->repair_count);
}

#endif
