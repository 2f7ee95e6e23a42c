/* Opening the core, and the table through which C modules call it. */
#include <string.h>

#include "../../include/microtask_module.h"
#include "../async/scope.h"
#include "../bind/bind.h"

/* Where the first release kept its runtime. It has no table. */
#define OLD_RUNTIME_KEY "microtask.runtime"

#ifdef MICROTASK_DEBUG
#define BUILD_NAME MT_VERSION " with assertions"
#else
#define BUILD_NAME MT_VERSION
#endif

static const mt_api API = {
    .version = MT_API_VERSION,
    .build = BUILD_NAME,
    .layout = sizeof(Loop) + 31 * sizeof(Scope),
    .keep_loaded = system_keep_loaded,
    .push = mt_push,
    .queue_new = mt_queue_new,
    .queue_policy = mt_queue_policy,
    .queue_set_policy = mt_queue_set_policy,
    .queue_stats = mt_queue_stats,
    .queue_enqueue = mt_queue_enqueue,
    .queue_enqueue_native = mt_queue_enqueue_native,
    .queue_checkpoint = mt_queue_checkpoint,
    .queue_run_one = mt_queue_run_one,
    .queue_terminate = mt_queue_terminate,
    .queue_on_completed = mt_queue_on_completed,
    .queue_scope = mt_queue_scope,
    .queue_suppress = mt_queue_suppress,
    .guard_close = mt_guard_close,
    .realm_new = mt_realm_new,
    .push_current_realm = mt_push_current_realm,
    .realm_push_env = mt_realm_push_env,
    .realm_push_queue = mt_realm_push_queue,
    .realm_set_queue = mt_realm_set_queue,
    .realm_bind = mt_realm_bind,
    .realm_load = mt_realm_load,
    .realm_eval = mt_realm_eval,
    .realm_call = mt_realm_call,
    .realm_close = mt_realm_close,
    .weak_ref_new = mt_weak_ref_new,
    .weak_ref_deref = mt_weak_ref_deref,
    .registry_new = mt_registry_new,
    .registry_register = mt_registry_register,
    .registry_unregister = mt_registry_unregister,
    .promise_new = mt_promise_new,
    .resolve = mt_resolve,
    .reject = mt_reject,
    .promise_state = mt_promise_state,
    .promise_listen = mt_promise_listen,
    .spawn = mt_spawn,
    .promise_hooks = mt_promise_hooks,
    .step = mt_step,
    .run = mt_run,
    .descriptors = mt_descriptors,
    .remote_acquire = mt_remote_acquire,
    .remote_release = mt_remote_release,
    .post = mt_post,
    .allow_termination = mt_allow_termination,
    .terminate = mt_terminate,
    .terminate_in_handler = mt_terminate_in_handler,
    .recover = mt_recover,
    .realm_new_with_path = mt_realm_new_with_path,
    .on_close = mt_on_close,
    .clock_new = mt_clock_new,
    .clock_now = mt_clock_now,
    .clock_set_rate = mt_clock_set_rate,
    .clock_advance = mt_clock_advance,
    .clock_run = mt_clock_run,
    .realm_set_clock = mt_realm_set_clock,
    .set_hook = mt_set_hook,
    .realm_new_with_options = mt_realm_new_with_options,
    .realm_stats = mt_realm_stats,
};

/* [-0, +0, v] Another build's functions would misread the runtime's memory. */
static void check_same_build(lua_State *L) {
  const mt_api *other = mt_find_api(L);
  bool is_old = lua_getfield(L, LUA_REGISTRYINDEX, OLD_RUNTIME_KEY) != LUA_TNIL;
  lua_pop(L, 1);
  if (!is_old && (other == NULL || (other->version == API.version && other->layout == API.layout &&
                                    strcmp(other->build, API.build) == 0)))
    return;
  luaL_error(L, "this state already has microtask of another build (%s), so this copy (%s) %s",
             is_old ? "an older one" : other->build, API.build,
             "cannot be loaded: use one copy, and build C modules with MT_MODULE");
}

int luaopen_microtask_core(lua_State *L) {
  luaL_checkversion(L);
  check_same_build(L);
  if (mt_find_api(L) == NULL) {
    /* A module's threads may go on using a remote after `lua_close`. */
    system_keep_loaded(&API);
    lua_pushlightuserdata(L, (void *)&API);
    lua_setfield(L, LUA_REGISTRYINDEX, MT_API_KEY);
  }
  bind_push_module(L);
  return 1;
}
