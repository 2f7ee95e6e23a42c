/*
 * What every internal file needs: the Lua API and a few macros.
 *
 * Conventions. A parameter of type `Index` is an absolute stack index. A comment such as
 * [-1, +0, m] gives a function's stack effect and errors as the Lua manual does: `-` raises
 * nothing, `m` may run out of memory, `e` may also run user code and raise what that raises.
 * Making a userdata, table, string or closure may run finalizers, which may call back into the
 * runtime. So a function allocates first, then reads the state it depends on, then commits.
 */
#ifndef MICROTASK_PRELUDE_H
#define MICROTASK_PRELUDE_H

#include "../system/compiler.h"

/* The core is little but calls of the Lua API, so it pays to call them without a stub between. */
#include <luaconf.h>
#ifdef NO_STUB
#undef LUA_API
#define LUA_API extern NO_STUB
#endif

#include <lauxlib.h>
#include <lua.h>

/* Before 5.4.4, a finalizer cannot be told from other code. */
#if LUA_VERSION_NUM < 504 || LUA_VERSION_NUM > 505 || LUA_VERSION_RELEASE_NUM < 50404
#error "microtask needs Lua 5.4.4 or later, or 5.5: point the build at its headers"
#endif

/* Stack room for the deepest chain of internal helpers. */
#define HELPER_SLOTS 32

typedef int Index;

/* [-0, +0, m] */
static inline void reserve_stack(lua_State *L, int extra) {
  luaL_checkstack(L, extra + HELPER_SLOTS, "too many values");
}

static inline int create_list(lua_State *L) {
  lua_createtable(L, (int)lua_tointeger(L, 1), 0);
  return 1;
}

/*
 * [-0, +(0|1), -] Pushes a table with room for `size` values, unless memory is short. It is for
 * tidying up after a step that has been committed, and must not seem to fail. It may run a
 * finalizer.
 */
static inline bool try_to_push_list(lua_State *L, lua_Integer size) {
  lua_pushcfunction(L, create_list);
  lua_pushinteger(L, size);
  if (lua_pcall(L, 1, 1, 0) == LUA_OK) return true;
  lua_pop(L, 1);
  return false;
}

/* [-0, +0, -] Whether the table on top has an address as a key. */
static inline bool has_key(lua_State *L, const void *key) {
  bool is_there = lua_rawgetp(L, -1, key) != LUA_TNIL;
  lua_pop(L, 1);
  return is_there;
}

/* [-0, +0, m] Makes a value a key of the table on top. Runs no finalizer. */
static inline void set_add(lua_State *L, Index value) {
  lua_pushvalue(L, value);
  lua_pushboolean(L, true);
  lua_rawset(L, -3);
}

/* [-0, +0, -] */
static inline void set_remove(lua_State *L, Index value) {
  lua_pushvalue(L, value);
  lua_pushnil(L);
  lua_rawset(L, -3);
}

/* [-1, +0, m] */
static inline void append_to_list(lua_State *L, Index list) {
  lua_rawseti(L, list, (lua_Integer)lua_rawlen(L, list) + 1);
}

/* [-0, +0, m] Gives the table on top every field of another. Runs no finalizer. */
static inline void copy_fields(lua_State *L, Index source) {
  for (lua_pushnil(L); lua_next(L, source); lua_rawset(L, -4)) {
    lua_pushvalue(L, -2);
    lua_insert(L, -2);
  }
}

/* [-0, +0, m] These two set a field of the table on top. */
static inline void set_integer(lua_State *L, const char *field, lua_Integer value) {
  lua_pushinteger(L, value);
  lua_setfield(L, -2, field);
}

static inline void set_number(lua_State *L, const char *field, double value) {
  lua_pushnumber(L, value);
  lua_setfield(L, -2, field);
}

/* [-0, +1, -] Pushes a user value and returns its index. */
HOT Index push_user_value(lua_State *L, Index owner, int slot) {
  lua_getiuservalue(L, owner, slot);
  return lua_gettop(L);
}

/* [-0, +0, -] Stores the value at `value` as a user value. */
HOT void set_user_value(lua_State *L, Index owner, int slot, Index value) {
  lua_pushvalue(L, value);
  lua_setiuservalue(L, owner, slot);
}

/* [-0, +0, -] */
HOT void clear_user_value(lua_State *L, Index owner, int slot) {
  lua_pushnil(L);
  lua_setiuservalue(L, owner, slot);
}

/* [-1, +1, -] Replaces the userdata on top with one of its user values, and returns its type. */
static inline int replace_with_user_value(lua_State *L, int slot) {
  int type = lua_getiuservalue(L, -1, slot);
  lua_replace(L, -2);
  return type;
}

#endif
