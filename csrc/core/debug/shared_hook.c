#include "shared_hook.h"

#include "../async/pool.h"
#include "../async/resumption.h"

/* [-0, +0, m] A call that is running in a crowded scope is on no list until it is enrolled. */
static void push_all_threads(lua_State *L, Runtime *rt) {
  reserve_stack(L, 0);
  calls_enrol_running(L, rt);
  pool_push_threads(L, rt);
}

/* [-1, +0, -] Makes the request, and applies it to the list of threads on top. */
static void request_everywhere(lua_State *L, Runtime *rt, HookRequest request) {
  if (request.count <= 0) request.mask &= ~LUA_MASKCOUNT;
  if (request.callback == NULL) request.mask = 0;
  hook_request(L, rt, HOOK_SHARED, request);
  hook_apply(rt->main_thread, rt);
  for (lua_Integer i = 1; lua_rawgeti(L, -1, i) != LUA_TNIL; i++, lua_pop(L, 1))
    hook_apply(lua_tothread(L, -1), rt);
  lua_pop(L, 2);
}

void shared_hook_set(lua_State *L, Runtime *rt, lua_Hook hook, int mask, int count) {
  push_all_threads(L, rt);
  lua_pushboolean(L, false);
  hook_keep_function(L, rt);
  request_everywhere(L, rt, (HookRequest){.callback = hook, .mask = mask, .count = count});
}

void shared_hook_set_function(lua_State *L, Runtime *rt, Index function, int mask, int count) {
  push_all_threads(L, rt);
  lua_pushvalue(L, function);
  hook_keep_function(L, rt);
  request_everywhere(L, rt,
                     (HookRequest){.callback = hook_call_function, .mask = mask, .count = count});
}
