/*
 * A realm that has used its time limit within one turn has its other tasks put off. They wait in
 * the realm's *backlog*, whatever their kind, and the next turn runs them before its timers, until
 * the realm's time is spent again. A task is moved only once, so a turn does not grow with a
 * backlog. It is in a list like any other, so it can be cancelled, and still counts as waiting.
 *
 * Nothing is put off while time is virtual, since a run must not depend on the processor's speed.
 */
#ifndef MICROTASK_BACKLOG_H
#define MICROTASK_BACKLOG_H

#include "../realm/watchdog.h"
#include "state.h"

/* [-0, +0, m] The rest of `backlogs_choose_task`. */
INTERNAL void backlogs_choose_with_care(lua_State *L, Runtime *rt);

/* The rest of `backlogs_begin_turn`. */
INTERNAL void backlogs_line_up(Runtime *rt);

/* Whether any task has been put off, and still waits. */
INTERNAL bool backlogs_have_tasks(const Runtime *rt);

/* Moves every such task to the front of a list. */
INTERNAL void backlogs_give_up(Runtime *rt, Task *list);

static inline void backlogs_begin_turn(Runtime *rt) {
  watchdog_begin_turn(rt, loop_state(rt)->backlogs.count > 0);
  if (UNLIKELY(loop_state(rt)->backlogs.count > 0)) backlogs_line_up(rt);
}

/* [-0, +0, m] Brings the task that runs next to the front of the batch. Says if there is one. */
HOT bool backlogs_choose_task(lua_State *L, Runtime *rt) {
  if (UNLIKELY(realm_state(rt)->watchdog.is_rationing)) backlogs_choose_with_care(L, rt);
  return !list_is_empty(&loop_state(rt)->batch);
}

#endif
