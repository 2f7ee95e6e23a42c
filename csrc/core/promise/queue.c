#include "queue.h"

#include "../base/ledger.h"
#include "../context/realm_record.h"
#include "../failure/events.h"
#include "../failure/listeners.h"
#include "rejections.h"

Queue *queue_new(lua_State *L, Runtime *rt, Policy policy) {
  Queue *queue = push_object(L, rt, TYPE_QUEUE, sizeof *queue, QUEUE_HELD_REJECTIONS);
  queue->policy = policy;
  ring_init(L, &queue->ring);
  lua_setiuservalue(L, -2, QUEUE_RING);
  return queue;
}

void queues_open(lua_State *L, Runtime *rt) {
  new_root_table(L, rt, ROOT_READY_QUEUES, NULL);
  new_root_table(L, rt, ROOT_GROWN_QUEUES, "k");
  edit_promise_state(rt)->ring_stack = new_root_stack(L, rt, ROOT_RING_STACK, LUA_MINSTACK);
  edit_promise_state(rt)->default_queue = queue_new(L, rt, POLICY_AUTO);
  lua_getiuservalue(L, -1, QUEUE_RING);
  lua_xmove(L, promise_state(rt)->ring_stack, 1);
  set_root(L, rt, ROOT_DEFAULT_QUEUE);
}

static void set_grown(lua_State *L, Runtime *rt, Index queue, bool is_grown) {
  push_root(L, rt, ROOT_GROWN_QUEUES);
  if (is_grown)
    set_add(L, queue);
  else
    set_remove(L, queue);
  lua_pop(L, 1);
}

void queue_reserve(lua_State *L, Runtime *rt, Index queue, uint32_t count) {
  Ring *ring = &((Queue *)lua_touserdata(L, queue))->ring;
  while (ring->capacity - ring->size < count) {
    AccountId payer = ledger_suspend(rt);
    set_grown(L, rt, queue, true);
    ring_grow(L, ring, push_user_value(L, queue, QUEUE_RING));
    lua_pop(L, 1);
    ledger_resume(rt, payer);
    if (payer != 0) ledger_note_growth(rt->ledger, ring, ring, ring->capacity / 2 * SLOT_BYTES);
  }
}

static void add_to_ready(lua_State *L, Runtime *rt, Index index) {
  Queue *queue = lua_touserdata(L, index);
  if (queue->ready_place != 0 || queue->policy != POLICY_AUTO || queue == default_queue(rt)) return;
  push_root(L, rt, ROOT_READY_QUEUES);
  lua_pushvalue(L, index);
  lua_rawseti(L, -2, promise_state(rt)->ready_end + 1);
  lua_pop(L, 1);
  queue->ready_place = ++edit_promise_state(rt)->ready_end;
}

static bool is_vacant(lua_State *L, lua_Integer place) {
  bool is_nil = lua_rawgeti(L, -1, place) == LUA_TNIL;
  lua_pop(L, 1);
  return is_nil;
}

/* [-0, +0, -] The list may have holes, but never at either end. */
static void remove_from_ready(lua_State *L, Runtime *rt, Queue *queue) {
  PromiseState *state = edit_promise_state(rt);
  if (queue->ready_place == 0) return;
  push_root(L, rt, ROOT_READY_QUEUES);
  lua_pushnil(L);
  lua_rawseti(L, -2, queue->ready_place);
  queue->ready_place = 0;
  while (state->ready_first < state->ready_end && is_vacant(L, state->ready_end))
    state->ready_end--;
  while (state->ready_first < state->ready_end && is_vacant(L, state->ready_first + 1))
    state->ready_first++;
  if (state->ready_first == state->ready_end) state->ready_first = state->ready_end = 0;
  lua_pop(L, 1);
}

void queue_update_readiness(lua_State *L, Runtime *rt, Index index) {
  Queue *queue = lua_touserdata(L, index);
  if (queue->ring.size > 0 && queue->policy == POLICY_AUTO)
    add_to_ready(L, rt, index);
  else
    remove_from_ready(L, rt, queue);
}

bool queue_take_ready(lua_State *L, Runtime *rt) {
  if (promise_state(rt)->ready_end == 0) return false;
  push_root(L, rt, ROOT_READY_QUEUES);
  lua_rawgeti(L, -1, promise_state(rt)->ready_first + 1);
  lua_remove(L, -2);
  remove_from_ready(L, rt, lua_touserdata(L, -1));
  return true;
}

void queue_set_policy(lua_State *L, Runtime *rt, Index queue, Policy policy) {
  ((Queue *)lua_touserdata(L, queue))->policy = policy;
  queue_update_readiness(L, rt, queue);
}

void realm_set_queue(lua_State *L, Runtime *rt, Index index, Index queue) {
  Realm *realm = lua_touserdata(L, index);
  realm->queue = lua_touserdata(L, queue);
  set_user_value(L, index, REALM_QUEUE, queue);
  bool is_other = realm->queue != default_queue(rt);
  edit_promise_state(rt)->has_other_queues |= is_other;
  if (realm == context_state(rt)->main_realm) set_feature(rt, FEATURE_REROUTED, is_other);
}

void queue_listen(lua_State *L, Runtime *rt, Index index, Index listener) {
  Queue *queue = lua_touserdata(L, index);
  listeners_new(L);
  if (!queue->has_listeners) set_user_value(L, index, QUEUE_LISTENERS, lua_gettop(L));
  queue->has_listeners = true;
  lua_pop(L, 1);
  lua_getiuservalue(L, index, QUEUE_LISTENERS);
  events_add_to_list(L, rt, listener);
}

void queue_push(lua_State *L, Runtime *rt, Index queue, Index job) {
  Queue *state = lua_touserdata(L, queue);
  queue_reserve(L, rt, queue, 1);
  if (!state->is_draining) add_to_ready(L, rt, queue);
  lua_getiuservalue(L, queue, QUEUE_RING);
  lua_pushvalue(L, job);
  ring_push(L, &state->ring, -2);
  lua_pop(L, 1);
  if (rt->features & FEATURE_OBSERVED) observe_job(L, rt, "queued", queue, job);
}

void queue_add_empty_jobs(lua_State *L, Runtime *rt, uint32_t count) {
  if (count == 0) return;
  push_root(L, rt, ROOT_DEFAULT_QUEUE);
  queue_reserve(L, rt, lua_gettop(L), count);
  queue_sweep(L, lua_gettop(L));
  lua_pop(L, 1);
  lua_pushinteger(promise_state(rt)->ring_stack, count);
  ring_push(promise_state(rt)->ring_stack, &default_queue(rt)->ring, 1);
  default_queue(rt)->ring.size += count - 1;
}

void queue_pass_empty_jobs(lua_State *L, Queue *queue, Index ring) {
  lua_Integer left = lua_tointeger(L, -1) - 1;
  lua_Integer passed = left < queue->budget ? left : queue->budget;
  ring_sweep(L, &queue->ring, ring);
  ring_skip(&queue->ring, (uint32_t)passed);
  queue->ring.stale = 0;
  queue->budget -= passed;
  queue->finished += passed;
  if (passed == left) return;
  lua_pushinteger(L, left - passed);
  lua_rawseti(L, ring, ring_key(&queue->ring, 0));
}

void queue_release_rejections(lua_State *L, Runtime *rt, Index queue) {
  lua_getiuservalue(L, queue, QUEUE_HELD_REJECTIONS);
  rejections_track_first(L, rt);
  ((Queue *)lua_touserdata(L, queue))->has_held_rejections = false;
  clear_user_value(L, queue, QUEUE_HELD_REJECTIONS);
}

void queue_terminate(lua_State *L, Runtime *rt, Index queue) {
  Queue *state = lua_touserdata(L, queue);
  ring_clear(L, &state->ring, push_user_value(L, queue, QUEUE_RING));
  lua_pop(L, 1);
  if (state == default_queue(rt)) edit_promise_state(rt)->function_jobs = 0;
  state->is_terminated = state->is_draining;
  state->budget = 0;
  remove_from_ready(L, rt, state);
  if (state->has_held_rejections) queue_release_rejections(L, rt, queue);
  if (rt->features & FEATURE_OBSERVED) observe_subject(L, rt, "terminated", queue);
}

/* A busy drain would grow a small ring back after every minor collection. */
static bool would_thrash(const Queue *queue) {
  enum { SMALL_RING = 1024 };
  return queue->is_draining && queue->shrunk_in == queue->drain &&
         queue->ring.capacity <= SMALL_RING;
}

static void shrink_queue(lua_State *L, Runtime *rt, Index index) {
  Queue *queue = lua_touserdata(L, index);
  if (!would_thrash(queue) && ring_shrink(L, &queue->ring, push_user_value(L, index, QUEUE_RING))) {
    queue->shrunk_in = queue->drain;
    set_user_value(L, index, QUEUE_RING, lua_gettop(L));
    queue->budget = 0; /* so that a drain in progress fetches the new table */
    if (queue == default_queue(rt)) {
      lua_pop(promise_state(rt)->ring_stack, 1);
      lua_xmove(L, promise_state(rt)->ring_stack, 1);
    }
  }
  lua_settop(L, index);
  if (queue->ring.capacity == RING_MIN_CAPACITY) set_grown(L, rt, index, false);
}

void queues_shrink(lua_State *L, Runtime *rt) {
  push_root(L, rt, ROOT_DEFAULT_QUEUE);
  queue_sweep(L, lua_gettop(L));
  lua_pop(L, 1);
  push_root(L, rt, ROOT_GROWN_QUEUES);
  Index grown = lua_gettop(L);
  lua_pushnil(L);
  while (lua_next(L, grown)) {
    lua_pop(L, 1);
    shrink_queue(L, rt, grown + 1);
  }
  lua_pop(L, 1);
  if (promise_state(rt)->ready_end == 0) new_root_table(L, rt, ROOT_READY_QUEUES, NULL);
}

void queue_sweep(lua_State *L, Index queue) {
  ring_sweep(L, &((Queue *)lua_touserdata(L, queue))->ring, push_user_value(L, queue, QUEUE_RING));
  lua_pop(L, 1);
}
