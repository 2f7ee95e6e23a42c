/*
 * microtask: an async runtime for Lua with JavaScript's promise and microtask model.
 *
 * Queues, realms, guards and promises are Lua values, the same ones that scripts see. A function
 * takes one by its stack index. To keep one, store it as any other value, such as with `luaL_ref`.
 *
 * Each entry gives its stack effect as the Lua manual does: [-popped, +pushed, errors].
 *   -  raises nothing.
 *   v  raises on a wrong argument, before `mt_open`, and when memory runs out.
 *   s  may run scripts, and raises nothing: it returns an `mt_status`. With any but MT_OK it pushes
 *      a failure in place of its results.
 * A failure is two values: the reason, untouched, and above it a string that has the reason's text
 * and its async traceback.
 *
 * Like lauxlib, each function assumes five free stack slots. A state belongs to one thread at a
 * time; only the functions that take an `mt_remote` may be called from others.
 */
#ifndef MICROTASK_H
#define MICROTASK_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#include <lua.h>

#if LUA_VERSION_NUM != 504 && LUA_VERSION_NUM != 505
#error "microtask needs Lua 5.4 or 5.5: point the build at its headers"
#endif

#define MT_VERSION "0.3.0"

typedef enum mt_status {
  MT_OK,
  MT_ERROR,
  MT_TERMINATED /* by `mt_terminate` */
} mt_status;

/* A callback runs as a Lua C function does, so it may raise. It must not yield. */
typedef void (*mt_callback)(lua_State *L, void *data);

/* Opening */

/*
 * [-0, +0, v] Makes `require "microtask"` work with no file. Open Lua's libraries first: it needs
 * the base, package, string, table and math.
 */
void mt_open(lua_State *L);

/*
 * [-0, +0, v] Has `lua_close` tell the host of work that is left, and write nothing to stderr. It
 * calls the `on_cancel` of each ticket that is pending, with a ClosedError. Then `callback`, unless
 * NULL, finds a text at index 1, such as "2 jobs, 1 timer", or nil if the loop had nothing left.
 */
void mt_on_close(lua_State *L, mt_callback callback, void *data);

/* [-0, +1, v] Pushes a field of the module, such as "sleep" or "Channel". */
void mt_push(lua_State *L, const char *name);

/* [-0, +1, v] The module `microtask.core`. `mt_open` registers it. */
int luaopen_microtask_core(lua_State *L);

/* Queues. `mt_push(L, "defaultQueue")` pushes the default one. */

typedef enum mt_policy { MT_AUTO, MT_EXPLICIT, MT_SCOPED } mt_policy;

typedef struct mt_stats {
  lua_Integer size, capacity, finished;
} mt_stats;

/* [-0, +1, v] */
void mt_queue_new(lua_State *L, mt_policy policy);

/* [-0, +0, v] */
mt_policy mt_queue_policy(lua_State *L, int queue);

/* [-0, +0, v] */
void mt_queue_set_policy(lua_State *L, int queue, mt_policy policy);

/* [-0, +0, v] */
mt_stats mt_queue_stats(lua_State *L, int queue);

/* [-1, +0, v] Queues the function on top. */
void mt_queue_enqueue(lua_State *L, int queue);

/* [-0, +0, v] Queues a native job. If the job is dropped, the callback is never called. */
void mt_queue_enqueue_native(lua_State *L, int queue, mt_callback callback, void *data);

/* [-0, +0, s] Drains the queue. `jobs`, unless NULL, gets how many ran. */
mt_status mt_queue_checkpoint(lua_State *L, int queue, lua_Integer *jobs);

/* [-0, +0, s] Runs one job. `ran`, unless NULL, gets whether there was one to run. */
mt_status mt_queue_run_one(lua_State *L, int queue, int *ran);

/* [-0, +0, v] Drops every waiting job, and ends the current drain. */
void mt_queue_terminate(lua_State *L, int queue);

/* [-0, +1, v] Has `callback` follow each checkpoint. Pushes a Lua function that removes it. */
void mt_queue_on_completed(lua_State *L, int queue, mt_callback callback, void *data);

/* [-0, +1, v] Opens a scope and pushes its guard. One that does not `run` drains nothing. */
void mt_queue_scope(lua_State *L, int queue, int run);

/* [-0, +1, v] Holds back checkpoints, and pushes the guard that ends that. */
void mt_queue_suppress(lua_State *L, int queue);

/* [-0, +0, s] Under MT_SCOPED, closing the outermost scope drains the queue. */
mt_status mt_guard_close(lua_State *L, int guard);

/* Realms. `mt_push(L, "mainRealm")` pushes the main one. */

/* [-0, +1, v] `queue` is 0 for the default queue, and `time_limit_ms` 0 for no limit. */
void mt_realm_new(lua_State *L, const char *name, int queue, double time_limit_ms);

/* [-0, +1, v] The same, with its own `require` for the modules on `path`, such as "mods/a/?.lua".
 */
void mt_realm_new_with_path(lua_State *L, const char *name, int queue, double time_limit_ms,
                            const char *path);

/*
 * [-1, +1, v] Replaces a table of the options of `Realm.new`, such as `memoryLimitBytes`, with a
 * realm. The first memory limit puts an allocator of ours in front of the state's, and that is what
 * `lua_getallocf` then gives. One that you set later must call the one that it replaces.
 */
void mt_realm_new_with_options(lua_State *L);

typedef struct mt_usage {
  double time_ms;    /* real time, since the realm was made */
  lua_Integer bytes; /* or -1 for a realm with no memory limit */
  lua_Integer calls, timers;
} mt_usage;

/* [-0, +0, v] As `realm:stats`. */
mt_usage mt_realm_stats(lua_State *L, int realm);

/* [-0, +1, v] */
void mt_push_current_realm(lua_State *L);

/* [-0, +1, v] Pushes the table of the realm's globals. */
void mt_realm_push_env(lua_State *L, int realm);

/* [-0, +1, v] */
void mt_realm_push_queue(lua_State *L, int realm);

/* [-0, +0, v] Also raises while a job or a realm call is executing. */
void mt_realm_set_queue(lua_State *L, int realm, int queue);

/* [-1, +1, v] Replaces the function on top with a wrapper that belongs to the realm. */
void mt_realm_bind(lua_State *L, int realm);

/* [-0, +1, s] Compiles text as a function of the realm. Give it to `mt_spawn` if it may await. */
mt_status mt_realm_load(lua_State *L, int realm, const char *text, size_t size, const char *name);

/* [-0, +results, s] Compiles text and calls it in the realm. `results` may be LUA_MULTRET. */
mt_status mt_realm_eval(lua_State *L, int realm, const char *text, size_t size, const char *name,
                        int results);

/* [-(arguments+1), +results, s] As `lua_pcall`, in the realm. The function cannot await. */
mt_status mt_realm_call(lua_State *L, int realm, int arguments, int results);

/*
 * [-0, +0, s] Cancels the realm's async calls, drops its other jobs, its timers and its listeners,
 * and closes what it has opened. It needs no memory to stop the realm: a later step does the rest.
 */
mt_status mt_realm_close(lua_State *L, int realm);

/* Clocks */

/*
 * [-0, +1, v] Pushes a clock that begins at 0, and runs `rate` times as fast as the current one. At
 * 0 it is paused. A rate or a step that is negative, infinite or NaN raises.
 */
void mt_clock_new(lua_State *L, double rate);

/* [-0, +0, v] */
double mt_clock_now(lua_State *L, int clock);

/* [-0, +0, v] */
void mt_clock_set_rate(lua_State *L, int clock, double rate);

/* [-0, +0, v] Moves it on at once. The timers that are then due run in the next step. */
void mt_clock_advance(lua_State *L, int clock, double ms);

/*
 * [-(arguments+1), +results, s] As `lua_pcall`, on the clock. All the work that the function starts
 * follows that clock, and so do the realms and the clocks that it makes.
 */
mt_status mt_clock_run(lua_State *L, int clock, int arguments, int results);

/* [-0, +0, v] Gives a new realm a clock, as the option `clock` does. Timers that it has stay put.
 */
void mt_realm_set_clock(lua_State *L, int realm, int clock);

/* Weak references */

/* [-1, +1, v] Replaces the object on top with a WeakRef to it. */
void mt_weak_ref_new(lua_State *L);

/* [-0, +1, v] Pushes the target, or nil once it has been collected, and returns its Lua type. */
int mt_weak_ref_deref(lua_State *L, int weak_ref);

/* [-0, +1, v] Pushes a FinalizationRegistry. `callback` finds the held value at index 1. */
void mt_registry_new(lua_State *L, mt_callback callback, void *data);

/* [-3, +0, v] Takes a target, a held value, and a token or nil. */
void mt_registry_register(lua_State *L, int registry);

/* [-1, +0, v] Takes a token, and returns whether a clean-up was still to come. */
int mt_registry_unregister(lua_State *L, int registry);

/* Promises */

/* The right to settle a promise. It needs no freeing, is never reused, and is never 0. */
typedef lua_Integer mt_ticket;

typedef enum mt_state { MT_PENDING, MT_FULFILLED, MT_REJECTED } mt_state;

/* The stack holds a fulfilled promise's values, or a rejected one's failure, and nothing else. */
typedef void (*mt_listener)(lua_State *L, mt_state state, void *data);

/* Each finds the promise at index 1, and `init` its parent or nil at 2. Any may be NULL. */
typedef struct mt_hooks {
  mt_callback init, settled, before, after;
} mt_hooks;

/*
 * [-0, +1, v] Pushes a promise of work that the host will do, and keeps it until it settles. If its
 * scope is cancelled first, it rejects, and `on_cancel`, unless NULL, finds the reason at index 1.
 * Returns 0 in a scope that is cancelled already: the promise will reject, so do not begin.
 */
mt_ticket mt_promise_new(lua_State *L, mt_callback on_cancel, void *data);

/* [-values, +0, v] Returns 0, and only pops, if the promise was settled or cancelled before. */
int mt_resolve(lua_State *L, mt_ticket ticket, int values);

/* [-1, +0, v] The same, for a reason. */
int mt_reject(lua_State *L, mt_ticket ticket);

/* [-0, +0, v] */
mt_state mt_promise_state(lua_State *L, int promise);

/* [-0, +0, v] Calls `listener`, as a job, when the promise settles. That handles a rejection. */
void mt_promise_listen(lua_State *L, int promise, mt_listener listener, void *data);

/*
 * [-(arguments+1), +1, s] Runs a function, async or plain, as an async call up to its first await,
 * in the realm that compiled it. Pushes a promise: an error of the function's only rejects that.
 */
mt_status mt_spawn(lua_State *L, int arguments);

/* [-0, +1, v] Pushes a Lua function that removes the hooks. */
void mt_promise_hooks(lua_State *L, const mt_hooks *hooks, void *data);

/*
 * [-0, +0, v] `lua_sethook` for a debugger: it reaches the main thread, every async call, suspended
 * or yet to start, and the coroutines of `microtask.coroutine`. A NULL hook removes it. The hook
 * must not yield.
 */
void mt_set_hook(lua_State *L, lua_Hook hook, int mask, int count);

/* The loop. Run it on the state's main thread, from outside any script. */

#define MT_NO_BUDGET (-1.0)
#define MT_IDLE (-1.0)
#define MT_MAX_DESCRIPTORS 2

/*
 * [-0, +0, s] Runs one turn and never blocks. Past the budget it pauses between two jobs, and the
 * next call goes on. `wait_ms`, unless NULL, gets the time until more is due: 0 if some is ready,
 * HUGE_VAL if the loop waits only for I/O or for the host, and MT_IDLE if it waits for nothing.
 * A failure that no listener hears ends the step early, and the next call goes on too.
 */
mt_status mt_step(lua_State *L, double budget_ms, double *wait_ms);

/* [-0, +0, s] Runs until nothing keeps the loop alive. Tickets do, while a remote is held. */
mt_status mt_run(lua_State *L);

/*
 * [-0, +0, v] Gives the descriptors that become readable when it is time to step before `wait_ms`
 * is over, and returns their count. A call of this header's that gives the loop work counts too.
 * Do not read them. One more joins when a script loads luv. On Windows there is only one, which is
 * the handle of an event: wait for `(HANDLE)(intptr_t)descriptors[0]`.
 */
int mt_descriptors(lua_State *L, int descriptors[MT_MAX_DESCRIPTORS]);

/* Other threads */

/* How another thread reaches a state. It stays valid, even past `lua_close`, until released. */
typedef struct mt_remote mt_remote;

/* [-0, +0, v] */
mt_remote *mt_remote_acquire(lua_State *L);

/* [-0, +0, -] From any thread, once for each `mt_remote_acquire`. */
void mt_remote_release(mt_remote *remote);

/*
 * [-0, +0, -] From any thread: wakes the loop, and has it call `callback` as a task. Returns 0 if
 * the state is closed or memory has run out. Otherwise the callback is called exactly once: with a
 * NULL state, so that it can free `data`, if `lua_close` comes first.
 */
int mt_post(mt_remote *remote, mt_callback callback, void *data);

/*
 * [-0, +0, v] Lets `mt_terminate` work. It sets a hook, which slows Lua code down. Call it on the
 * main thread before any script runs, since a coroutine takes its hook from its maker.
 */
void mt_allow_termination(lua_State *L);

/*
 * [-0, +0, -] From any thread: stops the script that is running, or else the next one. No `pcall`
 * holds it back. The outermost `s` function returns MT_TERMINATED, the ticks and jobs that the loop
 * would have drained are dropped, and the state works again. Returns 0 if the state is closed or
 * termination was not allowed.
 */
int mt_terminate(mt_remote *remote);

/*
 * [-0, +0, -] The same without `mt_allow_termination`, so that code runs at full speed until then.
 * Call it from a signal handler that has interrupted the state's own thread. It reaches the main
 * thread, the async call that is running, the coroutines of `microtask.coroutine`, and `coroutine`
 * unless that is NULL.
 */
void mt_terminate_in_handler(mt_remote *remote, lua_State *coroutine);

/*
 * [-0, +0, v] Does that clean-up for a host that ran the script with `lua_pcall`. Returns whether
 * there was a termination to recover from.
 */
int mt_recover(lua_State *L);

#ifdef __cplusplus
}
#endif

/*
 * Modules. A C module that `require` loads defines MT_MODULE before it includes this file, calls
 * `mt_import(L)` in its `luaopen_` function, and links nothing of ours. It may then use every
 * function above but `mt_open`. They become macros, which evaluate their first argument twice.
 *
 * [-0, +0, v] `mt_import` loads microtask, raises if that is older than this header, and keeps the
 * module loaded until the process exits. In a host, which links the library, it does nothing.
 */
#ifdef MT_MODULE
#include "microtask_module.h"
#else
#define mt_import(L) ((void)(L))
#endif

#endif
