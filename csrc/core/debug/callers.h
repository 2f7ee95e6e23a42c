/*
 * The async callers of code that is running or waiting. They are found in two ways: through the
 * activations on the C stack, as far as the last job, and from there by following each promise to
 * whoever waits for it. Each thread on the way goes to the walk's function, the innermost first.
 */
#ifndef MICROTASK_CALLERS_H
#define MICROTASK_CALLERS_H

#include "../sync/state.h"

typedef struct CallerWalk CallerWalk;

struct CallerWalk {
  /* [-0, +0, m] Takes the frames from `level` on. `heading` says how they led to those before. */
  void (*add_thread)(lua_State *L, Runtime *rt, CallerWalk *walk, lua_State *thread, int level,
                     const char *heading);
  int limit;  /* on the promises that it follows, and on the reactions that it looks at on each */
  void *data; /* for `add_thread` */
};

/* [-0, +0, m] Adds the callers of `L` that are still running, and then those that await them. */
INTERNAL void callers_add_running(lua_State *L, Runtime *rt, CallerWalk *walk);

/* [-1, +0, m] Adds whatever waits for the promise on top, and so on outwards. */
INTERNAL void callers_add_awaiters(lua_State *L, Runtime *rt, CallerWalk *walk);

/* [-0, +0, m] Adds a thread, after any coroutines that it relays. */
INTERNAL void callers_add_suspended(lua_State *L, Runtime *rt, CallerWalk *walk, lua_State *thread,
                                    const char *heading);

/* [-0, +0, m] Adds the threads that have resumed a running one. */
INTERNAL void callers_add_resumers(lua_State *L, Runtime *rt, CallerWalk *walk,
                                   const lua_State *thread);

/* [-0, +0, m] Adds a value to a set, and says whether it was new. Waits may form a cycle. */
INTERNAL bool note_visit(lua_State *L, Index visited, Index value);

#endif
