/*
 * When a scope's listeners are let go. They must outlast the scope for as long as something that
 * began in it is still at work, since cancelling the scope around it has to reach that too.
 *
 * So a scope counts its work: one for not having ended, and one for each call, operation, timer and
 * inner scope that began in it and has work left. An inner scope counts in its SCOPE_CREATOR. A
 * call counts once it is enrolled, so running calls are enrolled before a count of zero is
 * believed.
 */
#ifndef MICROTASK_SCOPE_WORK_H
#define MICROTASK_SCOPE_WORK_H

#include "scope.h"

/* [-1, +0, m] Adds 1 or -1 to the work of the scope on top, which may be nil. Runs no finalizer. */
INTERNAL void scope_count_work(lua_State *L, Runtime *rt, int change);

/* [-0, +0, m] The same for the scope of a task. */
INTERNAL void scope_count_task(lua_State *L, Runtime *rt, Index task, int change);

/* [-0, +0, m] Hears that a scope has ended. */
INTERNAL void scope_count_ending(lua_State *L, Runtime *rt, Index index, Scope *scope);

/* [-0, +1, m] Has `callable` hear of the scope's cancellation, and pushes its remover. One that
 * `is_kept` is never let go, so whoever adds it must remove it. */
INTERNAL void scope_listen(lua_State *L, Runtime *rt, Index scope, Index callable, bool is_kept);

/* [-0, +1, m] Removes a listener, and pushes its function. */
INTERNAL void scope_take_listener(lua_State *L, Runtime *rt, Index listener);

/* [-0, +0, m] The same as `scope_count_work`, for the scope of a context that is on the stack. */
HOT void context_count_work(lua_State *L, Runtime *rt, Index index, const Context *context,
                            int change) {
  Scope *scope = context->scope;
  if (scope == NULL) return;
  if (scope->work > 0 && scope->work + change > 0) {
    scope->work += change;
  } else {
    lua_getiuservalue(L, index, CONTEXT_SCOPE);
    scope_count_work(L, rt, change);
  }
}

#endif
