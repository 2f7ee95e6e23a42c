/*
 * Programs see channels, semaphores, permits and groups as tables, and may add fields of their own.
 * The state of each is in that table too: a userdata with the same metatable, which is checked on
 * every use, since `pairs` shows the key.
 */
#ifndef MICROTASK_OBJECT_H
#define MICROTASK_OBJECT_H

#include "../context/context.h"
#include "state.h"

/* [-0, +0, m] Gives the table on top a type, with the value at `state` as its state. */
static inline void object_init(lua_State *L, const Runtime *rt, Type type, Index state) {
  lua_pushvalue(L, state);
  lua_rawsetp(L, -2, type_key(rt, type));
  push_metatable(L, rt, type);
  lua_setmetatable(L, -2);
}

/* [-0, +1, m] The same for a new table. */
static inline void object_new(lua_State *L, const Runtime *rt, Type type, Index state) {
  lua_createtable(L, 0, 1);
  object_init(L, rt, type, state);
}

/* [-0, +(0|1), -] Pushes the state of a value, if that is of the type. */
HOT bool object_push_state(lua_State *L, const Runtime *rt, int value, Type type) {
  if (!lua_istable(L, value)) return false;
  lua_rawgetp(L, value, type_key(rt, type));
  if (test_type(L, rt, -1, type) != NULL) return true;
  lua_pop(L, 1);
  return false;
}

#endif
