/* Which realm a function belongs to. */
#ifndef MICROTASK_OWNERSHIP_H
#define MICROTASK_OWNERSHIP_H

#include "realm_record.h"

/* The upvalues of a wrapper: what `async`, `asyncGenerator` or `realm:bind` returns. */
enum { WRAPPER_CALLABLE = 2, WRAPPER_REALM, WRAPPER_MARK };

/* [-0, +0, m] */
INTERNAL void ownership_open(lua_State *L, Runtime *rt);

/* [-0, +0, m] Gives the new realm on top the id by which its functions will find it. */
INTERNAL void realm_register(lua_State *L, Runtime *rt, Realm *realm);

/* [-0, +0, -] Notes that the program has made the realm on top, in the current one. */
INTERNAL void realm_note_maker(lua_State *L, Runtime *rt, Realm *realm);

/* [-0, +0, m] Keeps the functions of a realm closed even after the realm has been collected. */
INTERNAL void realm_remember_closed(lua_State *L, Runtime *rt, lua_Integer id);

/* [-1, +0, -] Sets the closed realm that such functions then belong to. */
INTERNAL void realm_set_closed_stand_in(lua_State *L, Runtime *rt);

/* [-0, +1, m] Pushes a wrapper with the callable's realm, or with nil if that has none. */
INTERNAL void push_wrapper(lua_State *L, Runtime *rt, lua_CFunction function, Index callable);

/* [-2, +1, m] Replaces a callable and a realm with a wrapper. */
INTERNAL void wrapper_new(lua_State *L, Runtime *rt, lua_CFunction function);

/* [-0, +1, m] Pushes a handler whose job is skipped, and which keeps no realm alive. */
INTERNAL void push_function_of_closed_realm(lua_State *L, Runtime *rt);

/* [-0, +1, m] Compiles text as the realm's, and returns a status as `lua_load` does. */
INTERNAL int realm_load(lua_State *L, Index realm, const char *text, size_t size, const char *name);

/*
 * [-1, +(0|1), m] Replaces a callable with the realm that it belongs to. If it has none of its
 * own, pops it and returns NULL.
 */
INTERNAL Realm *realm_of_function(lua_State *L, Runtime *rt);

/* [-1, +1, m] Replaces a callable with the function that does its work, through any wrappers. */
INTERNAL void unwrap_function(lua_State *L, const Runtime *rt);

/* [-0, +(0|1), m] Pushes the callable's own realm, if it has one that is not the current one. */
INTERNAL bool push_other_realm_of(lua_State *L, Runtime *rt, Index callable);

#endif
