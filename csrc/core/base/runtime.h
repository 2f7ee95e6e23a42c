/*
 * The runtime is everything that the library keeps for one Lua state. It is one block of memory, in
 * which each layer has a struct of its own, declared in that layer's `state.h`. Each struct begins
 * with that of the layer below, so a `Runtime *` points at all of them, and reaching one costs
 * nothing. Any layer above may read a struct, but only the layer's own files may change it, or set
 * its roots and features. `scripts/layers.lua` checks that.
 */
#ifndef MICROTASK_RUNTIME_H
#define MICROTASK_RUNTIME_H

#include "../system/system.h"
#include "prelude.h"

/*
 * A root is a Lua value that lives as long as the state, in a slot of the registry. An empty one is
 * false. A type has a metatable. Each layer numbers its own of both, from where the one below ends.
 */
typedef int Root;
typedef int Type;
enum { MAX_ROOTS = 56, MAX_TYPES = 21 };

enum {
  ROOT_RUNTIME,
  ROOT_REPAIRS,
  ROOT_TRACEBACKS,          /* weak: error to the frames that `traceback` has found for it */
  ROOT_CLAIMS,              /* see `library_code.c` */
  ROOT_RAISED_PAST_HANDLER, /* see `stack_walk.c` */
  ROOT_HOOK_FUNCTION,       /* see `debug_hook.h` */
  BASE_ROOTS_END
};

enum { TYPE_ERROR, BASE_TYPES_END };

/* See `debug_hook.h`. */
typedef enum HookUser {
  HOOK_DISPLACED, /* a debugger's or a coverage tool's */
  HOOK_SHARED,    /* the same, but set for every thread: see `debug/shared_hook.h` */
  HOOK_SAMPLER,   /* see `hook_request_once` */
  HOOK_BARE_YIELD,
  HOOK_INTERRUPT,
  HOOK_WATCHDOG,
  HOOK_USERS
} HookUser;

/* The first three are as for `lua_sethook`. */
typedef struct HookRequest {
  lua_Hook callback;
  int mask, count;
  int elapsed; /* instructions since its last count event */
} HookRequest;

typedef struct Claim Claim;
typedef struct Ledger Ledger;

typedef struct Runtime {
  /* Each bit is a layer's, for a rare case that adds work to every job. Most programs have none. */
  unsigned features;
  int depth;                 /* checkpoints, tasks, polls and realm calls in progress */
  const char *await_blocker; /* see `callback.h` */
  lua_State *main_thread;
  uint64_t serial;
  bool closed; /* the state is closing */

  lua_State *repairs; /* see `repair_list.h` */
  int repair_count;

  volatile bool threads_may_have_hooks; /* a signal handler may set it */
  volatile bool is_changing_hook;       /* see `hook_request_once` */
  volatile bool has_been_sampled;       /* the same */
  volatile bool has_nested_hook_change; /* see `hook_apply` */
  bool is_in_hook_function;
  HookRequest hooks[HOOK_USERS];
  const lua_State *in_other_hook; /* only to compare: an error in that hook leaves it behind */
  double ms_in_other_hooks;       /* while ours was there to call them */
  double hook_retaken_at;         /* see `hook_reclaim`; by `clock_outside_hooks` */

  Ledger *ledger;              /* NULL until a memory limit is asked for */
  bool is_in_library_callback; /* see `callback.h` */
  void (*explain_no_memory)(lua_State *L, struct Runtime *rt); /* see `stack_walk.h` */

  const Claim *claims; /* mirrors ROOT_CLAIMS */
  lua_CFunction pcall, xpcall;
  lua_CFunction boundary; /* on a stack, divides jobs and tasks from the code that waits for them */
  lua_CFunction realm_entry; /* on a stack, divides a realm call from its caller */

  int metatables[MAX_TYPES];
  const void *metatable_addresses[MAX_TYPES];
  int roots[MAX_ROOTS];
} Runtime;

/* Defines the function that any file reads a layer's state with, and the one for its own files. */
#define LAYER_STATE(State, reader, editor)                                                         \
  HOT const State *reader(const Runtime *rt) {                                                     \
    return (const State *)rt;                                                                      \
  }                                                                                                \
  HOT State *editor(Runtime *rt) {                                                                 \
    return (State *)rt;                                                                            \
  } /* NOLINT(bugprone-macro-parentheses) */

/* [-0, +0, -] The state's runtime, or NULL before the first `runtime_publish`. */
INTERNAL Runtime *runtime_find(lua_State *L);

/* [-0, +0, m] Makes a runtime of `size` zeroed bytes, with empty roots and bare metatables. */
INTERNAL Runtime *runtime_new(lua_State *L, size_t size);

/* [-0, +0, m] Makes a finished runtime the one that `runtime_find` gives. */
INTERNAL void runtime_publish(lua_State *L, Runtime *rt);

/* [-0, +1, m] Pushes a table whose "k" keys, "v" values or "kv" both are weak. */
INTERNAL void push_weak_table(lua_State *L, const char *mode);

/* [-1, +0, -] Whether the table on top has no entry. */
static inline bool pop_is_empty(lua_State *L) {
  lua_pushnil(L);
  bool is_empty = lua_next(L, -2) == 0;
  lua_pop(L, is_empty ? 1 : 3);
  return is_empty;
}

/* [-0, +0, m] Gives a root an empty table. `mode` is as above, or NULL for a strong one. */
INTERNAL void new_root_table(lua_State *L, const Runtime *rt, Root root, const char *mode);

/*
 * [-0, +0, m] Gives a root a thread that never runs, with room for `slots` values. Its stack is
 * quicker to reach than the registry, and storing a value there needs no memory.
 */
INTERNAL lua_State *new_root_stack(lua_State *L, const Runtime *rt, Root root, int slots);

/* [-0, +1, m] Pushes a zeroed userdata of a type. */
INTERNAL void *push_object(lua_State *L, Runtime *rt, Type type, size_t size, int slots);

/* [-n, +1, m] Pushes a closure whose upvalues are the runtime and then the `n` values on top. */
INTERNAL void push_closure(lua_State *L, Runtime *rt, lua_CFunction function, int n);

/* [-0, +0, -] Whether a function is one of those closures. */
INTERNAL bool is_runtime_function(lua_State *L, const Runtime *rt, Index function);

/* [-0, +0, m] Whether the value is a function or has `__call`. */
INTERNAL bool is_callable(lua_State *L, Index value);

/* Whether a finalizer is running. It may have interrupted the runtime at any allocation. */
INTERNAL bool in_finalizer(lua_State *L);

/* The block of the main thread also has the state's allocator, so it is the last to be freed. */
HOT bool is_last_block(const lua_State *main_thread, const void *block, size_t size) {
  return (uintptr_t)main_thread - (uintptr_t)block < size;
}

static inline void runtime_mark_closed(Runtime *rt) {
  rt->closed = true;
}

/* A number that is greater than all that were given before. */
HOT uint64_t next_serial(Runtime *rt) {
  return ++rt->serial;
}

static inline void set_feature(Runtime *rt, unsigned feature, bool is_on) {
  rt->features = is_on ? rt->features | feature : rt->features & ~feature;
}

/* The runtime, if the process has never had another, or else NULL. */
INTERNAL Runtime *runtime_if_alone(void);

/*
 * The runtime of a closure made by `push_closure`. All that such a function does waits for this
 * pointer, and an upvalue is several loads away.
 */
HOT Runtime *upvalue_runtime(lua_State *L) {
  Runtime *rt = runtime_if_alone();
  return rt != NULL ? rt : lua_touserdata(L, lua_upvalueindex(1));
}

/* [-0, +1, -] */
HOT void push_root(lua_State *L, const Runtime *rt, Root root) {
  lua_rawgeti(L, LUA_REGISTRYINDEX, rt->roots[root]);
}

/* [-1, +0, -] The value must not be nil. */
HOT void set_root(lua_State *L, const Runtime *rt, Root root) {
  lua_rawseti(L, LUA_REGISTRYINDEX, rt->roots[root]);
}

/* [-0, +0, -] */
static inline void clear_root(lua_State *L, const Runtime *rt, Root root) {
  lua_pushboolean(L, false);
  set_root(L, rt, root);
}

/* [-0, +1, -] */
HOT void push_metatable(lua_State *L, const Runtime *rt, Type type) {
  lua_rawgeti(L, LUA_REGISTRYINDEX, rt->metatables[type]);
}

/* [-0, +0, -] For the types whose values are tables. */
static inline bool is_table_of_type(lua_State *L, const Runtime *rt, Index value, Type type) {
  if (!lua_istable(L, value) || !lua_getmetatable(L, value)) return false;
  bool is_of_type = lua_topointer(L, -1) == rt->metatable_addresses[type];
  lua_pop(L, 1);
  return is_of_type;
}

/* An address that stands for a type, to use as a key in a table. */
HOT const void *type_key(const Runtime *rt, Type type) {
  return &rt->metatables[type];
}

#endif
