/*
 * Which code made a task long. While `longTask` has a listener, a task's time is cut into
 * *stretches*: one for its callback, and one for each job, which lasts until the next begins. The
 * longest so far is kept.
 *
 * The clock says how long a stretch is, and the sampler where in it the time went. A stretch that
 * was brief, or was blocked in the system, has too few samples, and is known only by where it
 * began. The command's `os.execute` adds a sample of its own. Other calls that block are out of
 * reach: a signal would cut some of them short, and `lua_sethook` from another thread would walk
 * frames that this one may be changing or freeing.
 */
#ifndef MICROTASK_BLAME_H
#define MICROTASK_BLAME_H

#include "state.h"

/* [-0, +0, m] */
INTERNAL void blame_open(lua_State *L, Runtime *rt);

/* [-0, +0, m] Each ends a stretch and begins the next. Call them only while tasks are timed. */
INTERNAL void blame_begin_job(lua_State *L, Runtime *rt, Index job);
INTERNAL void blame_begin_task(lua_State *L, Runtime *rt, Index task);
INTERNAL void blame_begin_here(lua_State *L, Runtime *rt);

/* [-0, +0, -] Ends the stretch, if there is one. */
INTERNAL void blame_end_stretch(lua_State *L, Runtime *rt);

/* [-0, +0, -] Forgets the stretches of a task that has ended. */
INTERNAL void blame_forget(lua_State *L, Runtime *rt);

/* [-0, +0, -] Starts anew without the longest stretch. There is room for one. */
INTERNAL void blame_set_aside(lua_State *L, Runtime *rt);

/* [-0, +0, -] Brings that back, unless a longer one has come since. */
INTERNAL void blame_bring_back(lua_State *L, Runtime *rt);

/*
 * [-0, +1, m] Pushes a table with the longest stretch's `source`, `realm`, `name` and `traceback`.
 * Returns that realm.
 */
INTERNAL const Realm *blame_push_facts(lua_State *L, Runtime *rt);

/* The loop, or a checkpoint that is outside it, has control from now on. */
static inline void blame_take_control(Runtime *rt) {
  edit_run_state(rt)->blame.has_control = true;
}

/* It no longer has. Samples may go on only if the state is sure to stay on this thread. */
INTERNAL void blame_give_control(Runtime *rt, bool keeps_sampling);

#endif
