/*
 * The state of this layer: the running calls, and what calls and scopes reuse. See
 * `base/runtime.h`.
 */
#ifndef MICROTASK_ASYNC_STATE_H
#define MICROTASK_ASYNC_STATE_H

#include "../timer/state.h"

enum {
  ROOT_IDLE_STACK = TIMER_ROOTS_END,
  ROOT_THREADS,        /* weak list: see `pool.h` */
  ROOT_CROWDED_SCOPES, /* weak set: the same */
  ROOT_SCRIPT_SCOPES,  /* weak set: the command's own scopes */
  ROOT_LOOSE_MEMBERS,  /* weak set: see `run/loose.h` */
  ROOT_SHIELDS,        /* weak set: the promises of `shield` */
  ROOT_SPARE_TABLES,   /* `spare_tables` */
  ROOT_OWN_REALMS,     /* weak keys: see `coroutine.c` */
  ROOT_OWN_LOCALS,     /* weak keys: see `coroutine.c` */
  ROOT_STOPS, /* weak set: the reasons for overruns and terminations that have been reported */
  ASYNC_ROOTS_END
};

enum { TYPE_GENERATOR = TIMER_TYPES_END, TYPE_SCOPE, TYPE_WAITLIST, ASYNC_TYPES_END };

#define MAX_SPARE_TABLES 256
#define POOL_LIMIT 256

typedef struct Activation Activation;
typedef struct Resumption Resumption;

/* [-0, +0, m] An upcall: many coroutines have been made, because the calls that have them go on. */
typedef void (*CallsPiledUp)(lua_State *L, Runtime *rt);

typedef struct AsyncState {
  Timers below;
  Activation *active;              /* the innermost async call that is running */
  Resumption *volatile resumption; /* the innermost: see `resumption.h` */
  lua_CFunction close_coroutine;   /* Lua's own `coroutine.close` */
  lua_State *spare_tables;         /* holds small tables that scopes have finished with */
  int spare_table_count;
  bool has_own_locals;  /* ROOT_OWN_LOCALS or ROOT_OWN_REALMS has had an entry */
  bool has_root_scopes; /* or has had */
  lua_Integer thread_entries, thread_entry_limit; /* of ROOT_THREADS */
  CallsPiledUp calls_piled_up;
  unsigned threads_made;
  int idle_count;
  int idle_floor; /* so many are out of reach: see `pool_fence` */
  bool is_fenced;
  int idle_low_water;                  /* how many sat unused since the last collection */
  lua_State *idle_stack;               /* holds the idle coroutines: see `pool.h` */
  lua_State *idle_threads[POOL_LIMIT]; /* mirrors that stack */
} AsyncState;

LAYER_STATE(AsyncState, async_state, edit_async_state)

/* [-0, +0, m] */
static inline void async_open(lua_State *L, Runtime *rt, CallsPiledUp calls_piled_up) {
  edit_async_state(rt)->calls_piled_up = calls_piled_up;
  edit_async_state(rt)->idle_stack =
      new_root_stack(L, rt, ROOT_IDLE_STACK, POOL_LIMIT + LUA_MINSTACK);
  new_root_table(L, rt, ROOT_THREADS, "v");
  new_root_table(L, rt, ROOT_CROWDED_SCOPES, "k");
  new_root_table(L, rt, ROOT_SCRIPT_SCOPES, "k");
  new_root_table(L, rt, ROOT_LOOSE_MEMBERS, "k");
  new_root_table(L, rt, ROOT_SHIELDS, "k");
  edit_async_state(rt)->spare_tables = new_root_stack(L, rt, ROOT_SPARE_TABLES, MAX_SPARE_TABLES);
  new_root_table(L, rt, ROOT_STOPS, "k");
}

#endif
