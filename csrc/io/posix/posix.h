/* What the files of the POSIX module share. */
#ifndef MICROTASK_POSIX_H
#define MICROTASK_POSIX_H

#include <errno.h>
#include <lauxlib.h>
#include <lua.h>
#include <stdbool.h>

#include "../common.h"

/* Each adds its functions to the table on top. */
INTERNAL void define_children(lua_State *L);
INTERNAL void define_descriptors(lua_State *L);
INTERNAL void define_files(lua_State *L);
INTERNAL void define_hosts(lua_State *L);
INTERNAL void define_listeners(lua_State *L);
INTERNAL void define_lookups(lua_State *L);
INTERNAL void define_signals(lua_State *L);
INTERNAL void define_snapshots(lua_State *L);
INTERNAL void define_sockets(lua_State *L);
INTERNAL void define_text(lua_State *L);
INTERNAL void define_threads(lua_State *L);

/* It is detached, and takes no signals, which are meant for the loop's. Gives 0, or an errno. */
INTERNAL int start_background_thread(void *(*run)(void *), void *argument);

static inline int check_int(lua_State *L, int argument) {
  return (int)luaL_checkinteger(L, argument);
}

static inline int fail_with_errno(lua_State *L) {
  int number = errno;
  luaL_pushfail(L);
  lua_pushinteger(L, number);
  return 2;
}

static inline int push_outcome(lua_State *L, bool ok) {
  if (!ok) return fail_with_errno(L);
  lua_pushboolean(L, true);
  return 1;
}

/* For the result of a call that gives -1 when it fails. */
static inline int push_integer_result(lua_State *L, lua_Integer result) {
  if (result < 0) return fail_with_errno(L);
  lua_pushinteger(L, result);
  return 1;
}

static inline bool must_try_later(void) {
  return errno == EAGAIN || errno == EINTR;
}

#endif
