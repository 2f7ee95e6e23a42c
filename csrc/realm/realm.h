/* A realm: a set of globals, the functions compiled against them, and a pointer to a queue. */
#ifndef MICROTASK_REALM_H
#define MICROTASK_REALM_H

#include "../base/runtime.h"
#include "../base/slot_map.h"

enum {
  REALM_QUEUE = 1,
  REALM_NAME,
  REALM_ENV,
  REALM_MEMBERS, /* the slot map's table */
  REALM_TIMERS,  /* set: its timers, immediates and frames that are waiting */
  REALM_FAILURE, /* what its calls are cancelled with */
  REALM_OVERRUN, /* the error that stops it at its time limit */
  REALM_DEADLINE /* the timer that drops the calls that will not unwind */
};

struct Realm {
  Queue *queue;
  lua_Integer id;
  SlotMap members; /* its async calls and operations; the main realm lists none */
  bool is_closed;
  double limit_ms; /* 0 for none */
  double used_ms;  /* in the watchdog's `period` */
  uint64_t period;
};

/* [-0, +1, m] */
INTERNAL Realm *realm_new(lua_State *L, Runtime *rt, Index name, Index queue, Index env);

/* [-0, +0, -] */
INTERNAL void realm_set_queue(lua_State *L, Runtime *rt, Index realm, Index queue);

/* [-0, +1, m] Compiles text as the realm's, and returns a status as `lua_load` does. */
INTERNAL int realm_load(lua_State *L, Index realm, const char *text, size_t size, const char *name);

/* [-0, +1, m] Pushes a wrapper of `callable` that belongs to the realm. */
INTERNAL void realm_bind(lua_State *L, Runtime *rt, Index realm, Index callable);

/*
 * [-1, +(0|1), m] Replaces a callable with the realm that it belongs to. If it has none of its
 * own, pops it and returns NULL.
 */
INTERNAL Realm *realm_of_function(lua_State *L, Runtime *rt);

/* [-1, +1, m] Replaces a callable with the function that does its work, through any wrappers. */
INTERNAL void unwrap_function(lua_State *L);

/* [-0, +0, m] Makes the callable's own realm, if it has one, the current realm. */
INTERNAL void realm_enter_for(lua_State *L, Runtime *rt, Index callable);

/*
 * [-0, +(0|1), m] Only a closed realm's own clean-up may start calls in it. If the current realm is
 * closed and is not that of the context at `outer`, enters `outer` and pushes a rejected promise.
 */
INTERNAL bool realm_refuses_entry(lua_State *L, Runtime *rt, Index outer);

/* [-(n+1), +results, e] Calls a function in the realm, as an API call. Returns the count. */
INTERNAL int realm_call(lua_State *L, Runtime *rt, Index realm, int n);

/* [-0, +0, e] */
INTERNAL void realm_close(lua_State *L, Runtime *rt, Index realm);

/* [-0, +0, -] Hears that a closed realm's last call has ended. */
INTERNAL void realm_unwound(lua_State *L, Runtime *rt, Index realm);

#endif
