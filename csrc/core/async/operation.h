/*
 * An operation is the promise of work that can really be stopped, such as a timer or a read. This
 * file starts operations, and gives each an OPERATION_STOP, which `cancel.c` uses to stop it. In a
 * scope that is already cancelled the work never starts, and the promise rejects after a short
 * delay.
 */
#ifndef MICROTASK_OPERATION_H
#define MICROTASK_OPERATION_H

#include "member.h"

/* [-0, +1, m] Pushes an operation, not yet enrolled. Returns NULL if the work must not start. */
INTERNAL Node *operation_begin(lua_State *L, Runtime *rt);

/* [-0, +0, m] Enrols an operation, and adds it to a waitlist. Runs no finalizer. */
INTERNAL void operation_wait_in_line(lua_State *L, Runtime *rt, Index operation, Index waitlist);

/*
 * [-0, +0, m] For an abandoned operation that has been taken out of its line: see `sync/aside.h`.
 * It keeps `source` as its OPERATION_STOP, and nothing of the runtime's then keeps it alive.
 */
INTERNAL void operation_set_aside(lua_State *L, Runtime *rt, Index operation, Index source);

/* [-0, +1, e] `cancellable`. */
INTERNAL void operation_start(lua_State *L, Runtime *rt, Index start);

/* [-0, +1, m] Pushes a cancellable promise that a new task fulfils. */
INTERNAL void operation_start_task(lua_State *L, Runtime *rt, TaskKind kind, double delay);

#endif
