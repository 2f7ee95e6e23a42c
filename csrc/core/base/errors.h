/* The reasons that the runtime makes: tables with `name` and `message` that print as text. */
#ifndef MICROTASK_ERRORS_H
#define MICROTASK_ERRORS_H

#include "runtime.h"

/* [-0, +0, m] */
INTERNAL void errors_open(lua_State *L, Runtime *rt);

/* [-0, +1, m] Pushes an error. `format` is that of `lua_pushfstring`. */
INTERNAL void push_error(lua_State *L, Runtime *rt, const char *name, const char *format, ...);

/* [-1, +1, m] Replaces a message with an error. */
INTERNAL void make_error(lua_State *L, Runtime *rt, const char *name);

/* [-0, +1, m] Pushes any reason as text, without a traceback, even if its `__tostring` fails. */
INTERNAL const char *push_description(lua_State *L, Runtime *rt, Index reason);

/* [-0, +0, -] */
static inline bool is_runtime_error(lua_State *L, const Runtime *rt, Index value) {
  return is_table_of_type(L, rt, value, TYPE_ERROR);
}

/* [-1, +0, m] Has an error print with the traceback on top, unless its message has one already. */
INTERNAL void error_set_traceback(lua_State *L, Runtime *rt, Index error);

/* [-0, +1, m] */
static inline void push_closed_realm_error(lua_State *L, Runtime *rt) {
  push_error(L, rt, "ClosedError", "the realm of this function is closed");
}

#endif
