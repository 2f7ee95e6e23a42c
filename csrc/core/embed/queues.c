#include "../promise/job.h"
#include "../run/checkpoint.h"
#include "embed.h"

static_assert((int)MT_AUTO == POLICY_AUTO && (int)MT_EXPLICIT == POLICY_EXPLICIT &&
                  (int)MT_SCOPED == POLICY_SCOPED,
              "a cast converts a policy");

/* [-0, +0, v] */
static Policy host_policy(lua_State *L, mt_policy policy) {
  if ((unsigned)policy > MT_SCOPED) luaL_error(L, "%d is not a policy", (int)policy);
  return (Policy)policy;
}

void mt_queue_new(lua_State *L, mt_policy policy) {
  queue_new(L, embed_runtime(L), host_policy(L, policy));
}

mt_policy mt_queue_policy(lua_State *L, int queue) {
  const Queue *state = embed_check_type(L, queue, TYPE_QUEUE, __func__);
  return (mt_policy)state->policy;
}

void mt_queue_set_policy(lua_State *L, int queue, mt_policy policy) {
  embed_check_type(L, queue, TYPE_QUEUE, __func__);
  queue_set_policy(L, embed_runtime(L), lua_absindex(L, queue), host_policy(L, policy));
  embed_wake_host(L, embed_runtime(L));
}

mt_stats mt_queue_stats(lua_State *L, int queue) {
  const Queue *state = embed_check_type(L, queue, TYPE_QUEUE, __func__);
  return (mt_stats){state->ring.size, state->ring.capacity, state->finished};
}

void mt_queue_enqueue(lua_State *L, int queue) {
  embed_call_method(L, queue, "enqueue", 1, 0);
  embed_wake_host(L, embed_runtime(L));
}

void mt_queue_enqueue_native(lua_State *L, int queue, mt_callback callback, void *data) {
  Runtime *rt = embed_runtime(L);
  queue = lua_absindex(L, queue);
  embed_check_type(L, queue, TYPE_QUEUE, __func__);
  if (callback == NULL) luaL_error(L, "the callback is NULL");
  NativeJob *job = (NativeJob *)job_new(L, rt, KIND_NATIVE, sizeof *job, 0);
  job->callback = callback;
  job->data = data;
  queue_push(L, rt, queue, lua_gettop(L));
  embed_wake_host(L, rt);
  lua_pop(L, 1);
}

mt_status mt_queue_checkpoint(lua_State *L, int queue, lua_Integer *jobs) {
  mt_status status = embed_try_method(L, queue, "checkpoint", 0, 1);
  if (jobs != NULL) *jobs = status == MT_OK ? lua_tointeger(L, -1) : 0;
  if (status == MT_OK) lua_pop(L, 1);
  return status;
}

mt_status mt_queue_run_one(lua_State *L, int queue, int *ran) {
  mt_status status = embed_try_method(L, queue, "runOne", 0, 1);
  if (ran != NULL) *ran = status == MT_OK && lua_toboolean(L, -1);
  if (status == MT_OK) lua_pop(L, 1);
  return status;
}

void mt_queue_terminate(lua_State *L, int queue) {
  embed_call_method(L, queue, "terminate", 0, 0);
}

void mt_queue_on_completed(lua_State *L, int queue, mt_callback callback, void *data) {
  queue = lua_absindex(L, queue);
  embed_push_callback(L, callback, data);
  embed_call_method(L, queue, "onCompleted", 1, 1);
}

void mt_queue_scope(lua_State *L, int queue, int run) {
  embed_check_type(L, queue, TYPE_QUEUE, __func__);
  guard_open(L, embed_runtime(L), lua_absindex(L, queue), run ? GUARD_RUNNING_SCOPE : GUARD_INERT);
}

void mt_queue_suppress(lua_State *L, int queue) {
  embed_call_method(L, queue, "suppress", 0, 1);
}

mt_status mt_guard_close(lua_State *L, int guard) {
  return embed_try_method(L, guard, "close", 0, 0);
}
