/* The runtime: everything that one Lua state shares, and the roots of its Lua values. */
#ifndef MICROTASK_RUNTIME_H
#define MICROTASK_RUNTIME_H

#include "../system/system.h"
#include "upcalls.h"

/* Lua values that live as long as the state. Each has a registry slot; an empty one is false. */
typedef enum Root {
  ROOT_RUNTIME,
  ROOT_MODULE,
  ROOT_CONTEXT,
  ROOT_DEFAULT_CONTEXT,
  ROOT_PROMISE_METATABLE, /* see `context.h` */
  ROOT_FUNCTION_CONTEXT,  /* see `job.h` */
  ROOT_MAIN_REALM,
  ROOT_DEFAULT_QUEUE,
  ROOT_READY_QUEUES,  /* list: auto queues with jobs, for the loop to drain */
  ROOT_GROWN_QUEUES,  /* weak set: queues that the collector may shrink */
  ROOT_REALMS,        /* weak: id to realm */
  ROOT_CLOSED_REALMS, /* bit set of ids, which outlives the realms */
  ROOT_CLOSED_REALM,  /* stands for each closed realm that has been collected */
  ROOT_SCRATCH,
  ROOT_REPAIRS,
  ROOT_THREADS,             /* weak list: see `thread_list.h` */
  ROOT_CROWDED_SCOPES,      /* weak set: the same */
  ROOT_SCRIPT_SCOPES,       /* weak set: the command's own scopes */
  ROOT_LOOSE_MEMBERS,       /* weak set: see `loose.h` */
  ROOT_REJECTED,            /* list: rejections awaiting a report */
  ROOT_BATCH,               /* list: rejections that the current pass will report */
  ROOT_HANDLED_LATE,        /* list: reported rejections that have since been handled */
  ROOT_GIVEN_UP,            /* weak: promise to the failure that an await left it for */
  ROOT_SHIELDS,             /* weak set: the promises of `shield` */
  ROOT_RAISED_IN_CALL,      /* weak keys: thread to the failure that its last await raised */
  ROOT_RAISED_ELSEWHERE,    /* the same outside async calls, where the failure is weak too */
  ROOT_CAUGHT,              /* weak: thread to the failure that it is unwinding for */
  ROOT_TRACEBACKS,          /* weak: error to the frames that `traceback` has found for it */
  ROOT_SITES,               /* weak: promise to the "file:line" that began its work */
  ROOT_SPARE_TABLES,        /* list: small tables that scopes have finished with */
  ROOT_KEPT,                /* set: WeakRef targets kept until the checkpoint ends */
  ROOT_LISTENERS,           /* event to its list of listeners */
  ROOT_CLAIMS,              /* see `library_code.c` */
  ROOT_CATCHER,             /* message handler that records an error's frames */
  ROOT_AND_THEN,            /* the string "andThen" */
  ROOT_CALL,                /* the string "__call" */
  ROOT_INDEX,               /* the string "__index" */
  ROOT_OVERRUN,             /* the realm that has passed its time limit, until that is reported */
  ROOT_TERMINATION,         /* the error that is unwinding everything */
  ROOT_RAISED_PAST_HANDLER, /* see `stack_walk.c` */
  ROOT_STOPS,   /* weak set: the reasons for overruns and terminations that have been reported */
  ROOT_TICKETS, /* ticket to the functions that end a promise which the host will settle */
  ROOT_GRANTS,  /* list: see `grants.h` */
  ROOT_GRANT_RECEIPTS, /* weak list: the same */
  ROOT_TIMERS,
  ROOT_LOOP,
  ROOT_COUNT
} Root;

/* Types with a metatable. */
typedef enum Type {
  TYPE_PROMISE,
  TYPE_GENERATOR,
  TYPE_QUEUE,
  TYPE_GUARD,
  TYPE_REALM,
  TYPE_SCOPE,
  TYPE_LOCAL,
  TYPE_RESTORER,
  TYPE_SENTINEL,
  TYPE_ERROR,
  TYPE_TASK,
  TYPE_WAITLIST,
  TYPE_CHANNEL,
  TYPE_SEMAPHORE,
  TYPE_PERMIT,
  TYPE_GROUP,
  TYPE_INBOX,
  TYPE_WEAK_LINK,  /* see `combinators.c` */
  TYPE_WITHDRAWER, /* the same */
  TYPE_COUNT
} Type;

/* Rare conditions that call for more work on every job. A program without them tests one word. */
enum {
  FEATURE_OBSERVED = 1, /* promise hooks or a tracer are listening */
  FEATURE_REROUTED = 2, /* the main realm has been given a queue other than the default one */
  FEATURE_STOPPING = 4  /* a realm has just passed its time limit, or the host may terminate */
};

/* See `debug_hook.h`. */
typedef enum HookUser {
  HOOK_DISPLACED, /* a debugger's or a coverage tool's */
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

typedef struct Watchdog {
  SharedInt *request;   /* for termination, from any thread; NULL unless that is allowed */
  int checks_passed;    /* between jobs, since the request */
  int grace;            /* see RECEIPT_GRACE */
  int put_off;          /* see `library_puts_off_stop` */
  unsigned calls;       /* on all threads together */
  bool is_unwinding;    /* the calls of the realm that has overrun */
  Realm *realm;         /* the current one, if it has a time limit */
  double since;         /* when that became so */
  const Realm *overrun; /* mirrors ROOT_OVERRUN */
  uint64_t period;      /* a realm's time is counted anew in each */
} Watchdog;

#define POOL_LIMIT 256

enum { SCRATCH_RING = 1, SCRATCH_TASKS };

struct Runtime {
  unsigned features;
  Context *context; /* mirrors ROOT_CONTEXT */
  Context *default_context;
  Context *metatable_context; /* whose metatable is in ROOT_PROMISE_METATABLE */
  Context *function_context;  /* mirrors ROOT_FUNCTION_CONTEXT */
  uint32_t function_jobs;     /* how many jobs in the default queue are bare functions */
  bool has_other_queues;      /* some realm has had a queue other than the default one */
  bool has_realms;            /* other than the main one */
  bool has_realms_to_unwind;  /* some realm may have `needs_unwinding` */
  Activation *active;         /* the innermost async call that is running */
  Queue *default_queue;
  Realm *main_realm;
  Timers *timers;
  Loop *loop;
  const Upcalls *upcalls;
  lua_State *main_thread;

  int depth;                 /* checkpoints, tasks, polls and realm calls in progress */
  int entered;               /* of those, the checkpoints and realm calls */
  int callback_depth;        /* listeners and other such callbacks in progress */
  const char *await_blocker; /* names the innermost callback that cannot await, for the error */
  bool top_level_woken;
  bool closed; /* the state is closing */
  uint64_t serial;

  /*
   * A thread that never runs. Its stack is quicker to reach than the registry. It holds the default
   * queue's ring, the table of the timers' slot map, and then the idle coroutines.
   */
  lua_State *scratch;
  lua_State *idle_threads[POOL_LIMIT]; /* mirrors those coroutines */
  int idle_count;
  unsigned threads_made;
  bool threads_may_have_hooks;
  int idle_low_water; /* how many sat unused since the last collection */
  lua_Integer thread_entries, thread_entry_limit;

  lua_State *repairs; /* see `repair_list.h` */
  int repair_count;

  int spare_table_count;
  lua_Integer loose_searched_at; /* the default queue's count of jobs, at the last search */
  int loose_misses;              /* searches in a row that jobs have called for in vain */
  lua_Integer loose_peak;        /* about the most that ROOT_LOOSE_MEMBERS has held */
  lua_Integer loose_survivors;   /* how many it held after the last collection */
  lua_Integer ready_first, ready_end;
  lua_Integer rejected_count, rejected_limit, batch_next, batch_size;
  lua_Integer handled_late_count;
  lua_Integer grant_count, grant_limit;
  lua_Integer starvation_jobs;
  lua_Integer realm_ids;
  bool has_kept;
  bool has_loosened_combinators; /* ever */
  bool in_observer;
  bool marks_chunks; /* see `push_chunk_name` */
  uint32_t listened; /* one bit for each Event that has a listener */

  const Claim *claims; /* mirrors ROOT_CLAIMS */
  HookRequest hooks[HOOK_USERS];
  Watchdog watchdog;
  lua_CFunction pcall, xpcall;
  lua_CFunction boundary; /* on a stack, divides jobs and tasks from the code that waits for them */
  lua_CFunction realm_entry; /* on a stack, divides a realm call from its caller */
  char wrapper_mark;         /* its address tells our wrappers from other C functions */
  int roots[ROOT_COUNT];
  int metatables[TYPE_COUNT];
  const void *metatable_addresses[TYPE_COUNT];
  const void *promise_metatable; /* mirrors ROOT_PROMISE_METATABLE */
};

/* [-0, +0, -] The state's runtime, or NULL before the first `runtime_publish`. */
INTERNAL Runtime *runtime_find(lua_State *L);

/* [-0, +0, m] Makes a runtime with empty roots and bare metatables. */
INTERNAL Runtime *runtime_new(lua_State *L, const Upcalls *upcalls);

/* [-0, +0, m] Makes a finished runtime the one that `runtime_find` gives. */
INTERNAL void runtime_publish(lua_State *L, Runtime *rt);

/* [-0, +1, m] Pushes a table whose "k" keys, "v" values or "kv" both are weak. */
INTERNAL void push_weak_table(lua_State *L, const char *mode);

/* [-0, +0, m] Runs no finalizer. */
INTERNAL void add_to_root_set(lua_State *L, const Runtime *rt, Root set, Index value);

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

static inline void set_feature(Runtime *rt, unsigned feature, bool is_on) {
  rt->features = is_on ? rt->features | feature : rt->features & ~feature;
}

/* The runtime of a closure made by `push_closure`. */
HOT Runtime *upvalue_runtime(lua_State *L) {
  return lua_touserdata(L, lua_upvalueindex(1));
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
HOT void push_from_scratch(lua_State *L, const Runtime *rt, int place) {
  lua_pushvalue(rt->scratch, place);
  lua_xmove(rt->scratch, L, 1);
}

/* [-1, +0, -] */
static inline void move_to_scratch(lua_State *L, const Runtime *rt, int place) {
  lua_xmove(L, rt->scratch, 1);
  lua_replace(rt->scratch, place);
}

/* [-0, +1, -] */
HOT void push_metatable(lua_State *L, const Runtime *rt, Type type) {
  lua_rawgeti(L, LUA_REGISTRYINDEX, rt->metatables[type]);
}

/* [-0, +0, -] Whether the metatable on top is that of some context's promises. */
static inline bool has_context_key(lua_State *L, const Runtime *rt) {
  bool has_key = lua_rawgetp(L, -1, rt) != LUA_TNIL;
  lua_pop(L, 1);
  return has_key;
}

/* [-0, +(0|1), -] As `test_type`, but a match leaves the metatable pushed, which saves a call. */
HOT void *peek_type(lua_State *L, const Runtime *rt, int value, Type type) {
  void *object = lua_touserdata(L, value);
  if (object == NULL || !lua_getmetatable(L, value)) return NULL;
  const void *metatable = lua_topointer(L, -1);
  if (metatable == rt->metatable_addresses[type]) return object;
  if (type == TYPE_PROMISE && (metatable == rt->promise_metatable || has_context_key(L, rt)))
    return object;
  lua_pop(L, 1);
  return NULL;
}

/* [-0, +0, -] The userdata at `value` if it is of that type, or else NULL. */
HOT void *test_type(lua_State *L, const Runtime *rt, int value, Type type) {
  void *object = peek_type(L, rt, value, type);
  if (object != NULL) lua_pop(L, 1);
  return object;
}

/* Whether nothing of the runtime's is executing below the caller. */
static inline bool at_top_level(const lua_State *L, const Runtime *rt) {
  return L == rt->main_thread && rt->depth == 0 && rt->active == NULL;
}

#endif
