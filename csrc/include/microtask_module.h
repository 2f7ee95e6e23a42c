/*
 * How a C module reaches the one runtime of a state. Include `microtask.h`, which says how.
 *
 * The table only ever grows, at its end, and MT_API_VERSION then goes up. Nothing is kept in a
 * static variable, so a module may have many files, and serve states with different runtimes.
 */
#ifndef MICROTASK_MODULE_H
#define MICROTASK_MODULE_H

#include "microtask.h"

#define MT_API_VERSION 2
#define MT_API_KEY "microtask.api"

typedef struct mt_api {
  int version;
  const char *build; /* two copies of the runtime can share a state only if these are the same */
  size_t layout;
  void (*keep_loaded)(const void *address);
  void (*push)(lua_State *L, const char *name);
  void (*queue_new)(lua_State *L, mt_policy policy);
  mt_policy (*queue_policy)(lua_State *L, int queue);
  void (*queue_set_policy)(lua_State *L, int queue, mt_policy policy);
  mt_stats (*queue_stats)(lua_State *L, int queue);
  void (*queue_enqueue)(lua_State *L, int queue);
  void (*queue_enqueue_native)(lua_State *L, int queue, mt_callback callback, void *data);
  mt_status (*queue_checkpoint)(lua_State *L, int queue, lua_Integer *jobs);
  mt_status (*queue_run_one)(lua_State *L, int queue, int *ran);
  void (*queue_terminate)(lua_State *L, int queue);
  void (*queue_on_completed)(lua_State *L, int queue, mt_callback callback, void *data);
  void (*queue_scope)(lua_State *L, int queue, int run);
  void (*queue_suppress)(lua_State *L, int queue);
  mt_status (*guard_close)(lua_State *L, int guard);
  void (*realm_new)(lua_State *L, const char *name, int queue, double time_limit_ms);
  void (*push_current_realm)(lua_State *L);
  void (*realm_push_env)(lua_State *L, int realm);
  void (*realm_push_queue)(lua_State *L, int realm);
  void (*realm_set_queue)(lua_State *L, int realm, int queue);
  void (*realm_bind)(lua_State *L, int realm);
  mt_status (*realm_load)(lua_State *L, int realm, const char *text, size_t size, const char *name);
  mt_status (*realm_eval)(lua_State *L, int realm, const char *text, size_t size, const char *name,
                          int results);
  mt_status (*realm_call)(lua_State *L, int realm, int arguments, int results);
  mt_status (*realm_close)(lua_State *L, int realm);
  void (*weak_ref_new)(lua_State *L);
  int (*weak_ref_deref)(lua_State *L, int weak_ref);
  void (*registry_new)(lua_State *L, mt_callback callback, void *data);
  void (*registry_register)(lua_State *L, int registry);
  int (*registry_unregister)(lua_State *L, int registry);
  mt_ticket (*promise_new)(lua_State *L, mt_callback on_cancel, void *data);
  int (*resolve)(lua_State *L, mt_ticket ticket, int values);
  int (*reject)(lua_State *L, mt_ticket ticket);
  mt_state (*promise_state)(lua_State *L, int promise);
  void (*promise_listen)(lua_State *L, int promise, mt_listener listener, void *data);
  mt_status (*spawn)(lua_State *L, int arguments);
  void (*promise_hooks)(lua_State *L, const mt_hooks *hooks, void *data);
  mt_status (*step)(lua_State *L, double budget_ms, double *wait_ms);
  mt_status (*run)(lua_State *L);
  int (*descriptors)(lua_State *L, int descriptors[MT_MAX_DESCRIPTORS]);
  mt_remote *(*remote_acquire)(lua_State *L);
  void (*remote_release)(mt_remote *remote);
  int (*post)(mt_remote *remote, mt_callback callback, void *data);
  void (*allow_termination)(lua_State *L);
  int (*terminate)(mt_remote *remote);
  void (*terminate_in_handler)(mt_remote *remote, lua_State *coroutine);
  int (*recover)(lua_State *L);
  void (*realm_new_with_path)(lua_State *L, const char *name, int queue, double time_limit_ms,
                              const char *path);
  void (*on_close)(lua_State *L, mt_callback callback, void *data);
  void (*clock_new)(lua_State *L, double rate);
  double (*clock_now)(lua_State *L, int clock);
  void (*clock_set_rate)(lua_State *L, int clock, double rate);
  void (*clock_advance)(lua_State *L, int clock, double ms);
  mt_status (*clock_run)(lua_State *L, int clock, int arguments, int results);
  void (*realm_set_clock)(lua_State *L, int realm, int clock);
  void (*set_hook)(lua_State *L, lua_Hook hook, int mask, int count);
  void (*realm_new_with_options)(lua_State *L);
  mt_usage (*realm_stats)(lua_State *L, int realm);
} mt_api;

/* Gives NULL if the state has no runtime. */
static inline const mt_api *mt_find_api(lua_State *L) {
  lua_getfield(L, LUA_REGISTRYINDEX, MT_API_KEY);
  const mt_api *api = (const mt_api *)lua_touserdata(L, -1);
  lua_pop(L, 1);
  return api;
}

#ifdef MT_MODULE

static inline const mt_api *mt_api_of(lua_State *L) {
  const mt_api *api = mt_find_api(L);
  if (api != NULL) return api;
  lua_pushliteral(L, "microtask is not open in this state: call mt_import first");
  lua_error(L);
  return NULL;
}

/* A remote begins with its runtime's table. */
static inline const mt_api *mt_api_of_remote(const mt_remote *remote) {
  return *(const mt_api *const *)(const void *)remote;
}

static inline void mt_import(lua_State *L) {
  static const char in_this_module = 0;
  lua_getglobal(L, "require");
  lua_pushliteral(L, "microtask");
  lua_call(L, 1, 0);
  const mt_api *api = mt_find_api(L);
  if (api != NULL && api->version >= MT_API_VERSION) {
    api->keep_loaded(&in_this_module);
    return;
  }
  lua_pushfstring(L, "this module needs a newer microtask: version %d of its C API, and not %d",
                  MT_API_VERSION, api != NULL ? api->version : 0);
  lua_error(L);
}

#define mt_push(L, ...) mt_api_of(L)->push(L, __VA_ARGS__)
#define mt_queue_new(L, ...) mt_api_of(L)->queue_new(L, __VA_ARGS__)
#define mt_queue_policy(L, ...) mt_api_of(L)->queue_policy(L, __VA_ARGS__)
#define mt_queue_set_policy(L, ...) mt_api_of(L)->queue_set_policy(L, __VA_ARGS__)
#define mt_queue_stats(L, ...) mt_api_of(L)->queue_stats(L, __VA_ARGS__)
#define mt_queue_enqueue(L, ...) mt_api_of(L)->queue_enqueue(L, __VA_ARGS__)
#define mt_queue_enqueue_native(L, ...) mt_api_of(L)->queue_enqueue_native(L, __VA_ARGS__)
#define mt_queue_checkpoint(L, ...) mt_api_of(L)->queue_checkpoint(L, __VA_ARGS__)
#define mt_queue_run_one(L, ...) mt_api_of(L)->queue_run_one(L, __VA_ARGS__)
#define mt_queue_terminate(L, ...) mt_api_of(L)->queue_terminate(L, __VA_ARGS__)
#define mt_queue_on_completed(L, ...) mt_api_of(L)->queue_on_completed(L, __VA_ARGS__)
#define mt_queue_scope(L, ...) mt_api_of(L)->queue_scope(L, __VA_ARGS__)
#define mt_queue_suppress(L, ...) mt_api_of(L)->queue_suppress(L, __VA_ARGS__)
#define mt_guard_close(L, ...) mt_api_of(L)->guard_close(L, __VA_ARGS__)
#define mt_realm_new(L, ...) mt_api_of(L)->realm_new(L, __VA_ARGS__)
#define mt_push_current_realm(L) mt_api_of(L)->push_current_realm(L)
#define mt_realm_push_env(L, ...) mt_api_of(L)->realm_push_env(L, __VA_ARGS__)
#define mt_realm_push_queue(L, ...) mt_api_of(L)->realm_push_queue(L, __VA_ARGS__)
#define mt_realm_set_queue(L, ...) mt_api_of(L)->realm_set_queue(L, __VA_ARGS__)
#define mt_realm_bind(L, ...) mt_api_of(L)->realm_bind(L, __VA_ARGS__)
#define mt_realm_load(L, ...) mt_api_of(L)->realm_load(L, __VA_ARGS__)
#define mt_realm_eval(L, ...) mt_api_of(L)->realm_eval(L, __VA_ARGS__)
#define mt_realm_call(L, ...) mt_api_of(L)->realm_call(L, __VA_ARGS__)
#define mt_realm_close(L, ...) mt_api_of(L)->realm_close(L, __VA_ARGS__)
#define mt_weak_ref_new(L) mt_api_of(L)->weak_ref_new(L)
#define mt_weak_ref_deref(L, ...) mt_api_of(L)->weak_ref_deref(L, __VA_ARGS__)
#define mt_registry_new(L, ...) mt_api_of(L)->registry_new(L, __VA_ARGS__)
#define mt_registry_register(L, ...) mt_api_of(L)->registry_register(L, __VA_ARGS__)
#define mt_registry_unregister(L, ...) mt_api_of(L)->registry_unregister(L, __VA_ARGS__)
#define mt_promise_new(L, ...) mt_api_of(L)->promise_new(L, __VA_ARGS__)
#define mt_resolve(L, ...) mt_api_of(L)->resolve(L, __VA_ARGS__)
#define mt_reject(L, ...) mt_api_of(L)->reject(L, __VA_ARGS__)
#define mt_promise_state(L, ...) mt_api_of(L)->promise_state(L, __VA_ARGS__)
#define mt_promise_listen(L, ...) mt_api_of(L)->promise_listen(L, __VA_ARGS__)
#define mt_spawn(L, ...) mt_api_of(L)->spawn(L, __VA_ARGS__)
#define mt_promise_hooks(L, ...) mt_api_of(L)->promise_hooks(L, __VA_ARGS__)
#define mt_step(L, ...) mt_api_of(L)->step(L, __VA_ARGS__)
#define mt_run(L) mt_api_of(L)->run(L)
#define mt_descriptors(L, ...) mt_api_of(L)->descriptors(L, __VA_ARGS__)
#define mt_remote_acquire(L) mt_api_of(L)->remote_acquire(L)
#define mt_remote_release(remote) mt_api_of_remote(remote)->remote_release(remote)
#define mt_post(remote, ...) mt_api_of_remote(remote)->post(remote, __VA_ARGS__)
#define mt_allow_termination(L) mt_api_of(L)->allow_termination(L)
#define mt_terminate(remote) mt_api_of_remote(remote)->terminate(remote)
#define mt_terminate_in_handler(remote, ...)                                                       \
  mt_api_of_remote(remote)->terminate_in_handler(remote, __VA_ARGS__)
#define mt_recover(L) mt_api_of(L)->recover(L)
#define mt_realm_new_with_path(L, ...) mt_api_of(L)->realm_new_with_path(L, __VA_ARGS__)
#define mt_on_close(L, ...) mt_api_of(L)->on_close(L, __VA_ARGS__)
#define mt_clock_new(L, ...) mt_api_of(L)->clock_new(L, __VA_ARGS__)
#define mt_clock_now(L, ...) mt_api_of(L)->clock_now(L, __VA_ARGS__)
#define mt_clock_set_rate(L, ...) mt_api_of(L)->clock_set_rate(L, __VA_ARGS__)
#define mt_clock_advance(L, ...) mt_api_of(L)->clock_advance(L, __VA_ARGS__)
#define mt_clock_run(L, ...) mt_api_of(L)->clock_run(L, __VA_ARGS__)
#define mt_realm_set_clock(L, ...) mt_api_of(L)->realm_set_clock(L, __VA_ARGS__)
#define mt_set_hook(L, ...) mt_api_of(L)->set_hook(L, __VA_ARGS__)
#define mt_realm_new_with_options(L) mt_api_of(L)->realm_new_with_options(L)
#define mt_realm_stats(L, ...) mt_api_of(L)->realm_stats(L, __VA_ARGS__)

#endif

#endif
