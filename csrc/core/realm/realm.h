/* Making and closing realms. `context/realm_record.h` says what one holds. */
#ifndef MICROTASK_REALM_H
#define MICROTASK_REALM_H

#include "../context/realm_record.h"

/* [-0, +1, m] */
INTERNAL Realm *realm_new(lua_State *L, Runtime *rt, Index name, Index queue, Index env);

/* From now on its callbacks are dropped. This needs no memory; `realm_close` does the rest. */
INTERNAL void realm_mark_closed(Runtime *rt, Realm *realm);

/* [-0, +0, e] It raises no memory error: what is left then waits for `realms_finish_closing`. */
INTERNAL void realm_close(lua_State *L, Runtime *rt, Index realm);

/* [-0, +0, e] */
INTERNAL void realms_finish_closing(lua_State *L, Runtime *rt);

#endif
