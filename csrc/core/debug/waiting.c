#include "waiting.h"

#include "../async/activation.h"
#include "../async/pool.h"
#include "../async/resumption.h"
#include "../base/stack_walk.h"
#include "../context/name.h"
#include "../promise/reaction_list.h"
#include "../timer/clock.h"
#include "../timer/subclock.h"
#include "../timer/task_map.h"
#include "job_source.h"
#include "traceback.h"

/* The other keys of a listing are addresses, and the promises that tasks will fulfil. */
enum { LISTING_TIME = 1 };

void waiting_push_tasks(lua_State *L, Runtime *rt) {
  lua_newtable(L);
  Index all = lua_gettop(L);
  int count = 0;
  tasks_push_table(L, rt);
  slot_map_append_to(L, &timer_state(rt)->tasks, all + 1, all, &count);
  lua_pop(L, 1);
  subclocks_list_timers(L, rt, all);
}

/* [-0, +0, m] A `sleep` that nothing can cancel does not know its timer, but that knows it. */
static void index_sleeps(lua_State *L, Runtime *rt, Index calls) {
  waiting_push_tasks(L, rt);
  Index tasks = lua_gettop(L);
  for (lua_Integer i = 1; lua_rawgeti(L, tasks, i) != LUA_TNIL; i++, lua_settop(L, tasks)) {
    if (!((const Task *)lua_touserdata(L, -1))->is_promise) continue;
    lua_getiuservalue(L, -1, TASK_ACTION);
    lua_insert(L, -2);
    lua_rawset(L, calls);
  }
  lua_settop(L, tasks - 1);
}

/* [-0, +0, -] What a pending promise stands for, such as "a timer". */
static const char *describe_awaited(lua_State *L, Index calls, Index promise) {
  const Node *node = node_at(L, promise);
  if (is_one_of(node, CALL_KINDS)) return "an async call";
  if (node->kind == KIND_REQUEST) return "a generator";
  if (node->kind == KIND_SCOPE_PROMISE) return "a scope";
  if (node->kind != KIND_OPERATION) return "a promise";
  if (node->role == ROLE_IN_LINE) return "a channel or a semaphore";
  lua_pushvalue(L, promise);
  lua_rawget(L, calls);
  const Task *timer = lua_touserdata(L, -1);
  const char *words = "an operation";
  if (timer != NULL && timer->kind == TASK_IMMEDIATE)
    words = "the next turn";
  else if (timer != NULL)
    words = task_is_paused(timer) ? "a timer of a paused clock" : "a timer";
  lua_pop(L, 1);
  return words;
}

/* [-1, +0, m] Sets a field to the scope that owns the one on top, unless programs do not see it. */
static void set_visible_scope(lua_State *L, Index table, const char *field) {
  const Scope *scope = scope_find_owner(L);
  if (scope != NULL && !scope->is_hidden)
    lua_setfield(L, table, field);
  else
    lua_pop(L, 1);
}

/* [-0, +0, m] Files the job or reaction on top under its coroutine, if it is a call. */
static void index_call(lua_State *L, Index calls) {
  const Node *node = node_at(L, -1);
  if (node == NULL || !resumes_call(node)) return;
  lua_pushvalue(L, -1);
  lua_rawsetp(L, calls, call_thread(L, lua_gettop(L)));
}

/* [-0, +0, m] */
static void index_awaiters(lua_State *L, Index calls, Index promise) {
  if (node_at(L, promise)->reactions == REACTIONS_NONE) return;
  reactions_push_newest(L, promise);
  for (; node_at(L, -1) != NULL; replace_with_slot(L, REACTION_NEXT)) index_call(L, calls);
  lua_pop(L, 1);
}

/* [-0, +0, m] Says whether this is the first time that `calls` is asked about that address. */
static bool is_first_look(lua_State *L, Index calls, const void *address) {
  bool is_first = lua_rawgetp(L, calls, address) == LUA_TNIL;
  lua_pop(L, 1);
  lua_pushboolean(L, true);
  lua_rawsetp(L, calls, address);
  return is_first;
}

/* [-1, +0, m] For the queue on top. */
static void index_queue(lua_State *L, Index calls) {
  Index queue = lua_gettop(L);
  const Ring *ring = &((Queue *)lua_touserdata(L, queue))->ring;
  uint32_t count = is_first_look(L, calls, ring) ? ring->size : 0;
  lua_getiuservalue(L, queue, QUEUE_RING);
  for (uint32_t i = 0; i < count; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, queue + 1, ring_key(ring, i));
    index_call(L, calls);
  }
  lua_settop(L, queue - 1);
}

/* [-0, +0, m] */
static void index_queues(lua_State *L, Runtime *rt, Index calls) {
  if (!is_first_look(L, calls, rt)) return;
  push_root(L, rt, ROOT_DEFAULT_QUEUE);
  index_queue(L, calls);
  push_root(L, rt, ROOT_REALMS);
  for (lua_pushnil(L); lua_next(L, -2); index_queue(L, calls))
    replace_with_user_value(L, REALM_QUEUE);
  lua_pop(L, 1);
}

static bool is_pending_promise(lua_State *L, const Runtime *rt, Index value) {
  return test_type(L, rt, value, TYPE_PROMISE) && node_at(L, value)->outcome == OUTCOME_PENDING;
}

/*
 * [-0, +1, m] Pushes the call of an awaiting coroutine, or else nil. A coroutine does not know its
 * call, but the promise that it awaits does, and after that a queue.
 */
static bool push_call_of_thread(lua_State *L, Runtime *rt, Index calls, lua_State *thread) {
  Index awaited = lua_gettop(L) + 1;
  push_awaited(L, thread);
  if (is_pending_promise(L, rt, awaited) && is_first_look(L, calls, node_at(L, awaited)))
    index_awaiters(L, calls, awaited);
  if (lua_rawgetp(L, calls, thread) == LUA_TNIL) index_queues(L, rt, calls);
  lua_settop(L, awaited - 1);
  return lua_rawgetp(L, calls, thread) != LUA_TNIL;
}

void waiting_set_name(lua_State *L, Runtime *rt, Index entry) {
  Index label = lua_gettop(L);
  reserve_stack(L, 0);
  if (replace_with_user_value(L, CONTEXT_LABEL) != LUA_TNIL) {
    label_push_text(L, rt, label);
    lua_setfield(L, entry, "name");
  }
  label_push_outermost(L, rt, label);
  if (!lua_isnil(L, -1)) {
    label_push_text(L, rt, label + 1);
    lua_setfield(L, entry, "outerName");
  }
  lua_settop(L, label - 1);
}

void waiting_begin_listing(lua_State *L, const Runtime *rt) {
  lua_newtable(L);
  lua_pushnumber(L, program_now(rt));
  lua_rawseti(L, -2, LISTING_TIME);
}

/* [-0, +0, m] `await.h` says where the time is. A call that waits only for its turn has none. */
static void set_time_waited(lua_State *L, Runtime *rt, Index entry, Index calls,
                            lua_State *thread) {
  lua_State *awaiting = innermost_thread(thread);
  Index awaited = lua_gettop(L) + 1;
  push_awaited(L, thread);
  if (is_pending_promise(L, rt, awaited) && lua_type(awaiting, -1) == LUA_TNUMBER) {
    lua_rawgeti(L, calls, LISTING_TIME);
    lua_pushnumber(L, fmax(lua_tonumber(L, -1) - lua_tonumber(awaiting, -1), 0));
    lua_setfield(L, entry, "waitedMs");
  }
  lua_settop(L, awaited - 1);
}

void waiting_push_call(lua_State *L, Runtime *rt, Index calls, lua_State *thread) {
  Index entry = lua_gettop(L) + 1;
  Index call = entry + 1;
  reserve_stack(L, 0);
  lua_createtable(L, 0, 4);
  traceback_push_of_thread(L, rt, thread, 0);
  lua_setfield(L, entry, "traceback");
  set_time_waited(L, rt, entry, calls, thread);
  if (push_call_of_thread(L, rt, calls, thread)) {
    call_push_member(L, call);
    node_push_context(L, rt, lua_isnil(L, -1) ? call : lua_gettop(L));
    waiting_set_name(L, rt, entry);
  }
  lua_settop(L, entry);
}

/* [-0, +?, m] Adds to the table on top what the coroutine waits for, and in which scope. */
static void add_wait(lua_State *L, Runtime *rt, Index calls, lua_State *thread) {
  Index entry = lua_gettop(L);
  Index awaited = entry + 1;
  push_awaited(L, thread);
  bool is_pending = is_pending_promise(L, rt, awaited);
  lua_pushstring(L, is_pending ? describe_awaited(L, calls, awaited) : "its turn");
  lua_setfield(L, entry, "waitsFor");
  if (!is_pending) return;
  lua_pushvalue(L, awaited);
  lua_setfield(L, entry, "awaited");
  if (!push_call_of_thread(L, rt, calls, thread)) return;
  lua_pushvalue(L, -1);
  lua_setfield(L, entry, "call");
  call_push_member(L, lua_gettop(L));
  if (lua_isnil(L, -1)) return;
  node_push_context(L, rt, lua_gettop(L));
  replace_with_user_value(L, CONTEXT_SCOPE);
  set_visible_scope(L, entry, "scope");
}

void waiting_push_calls(lua_State *L, Runtime *rt) {
  reserve_stack(L, 0);
  Index list = lua_gettop(L) + 1;
  Index calls = list + 1;
  Index threads = list + 2;
  lua_newtable(L);
  waiting_begin_listing(L, rt);
  index_sleeps(L, rt, calls);
  pool_push_threads(L, rt);
  for (lua_Integer i = 1; lua_rawgeti(L, threads, i) != LUA_TNIL; i++, lua_settop(L, threads)) {
    lua_State *thread = lua_tothread(L, -1);
    if (!is_awaiting(thread)) continue;
    waiting_push_call(L, rt, calls, thread);
    lua_pushvalue(L, -1);
    append_to_list(L, list);
    add_wait(L, rt, calls, thread);
  }
  lua_settop(L, list);
}

/* [-0, +1, -] The first argument of the function that runs the loop, such as `await`, or nil. */
static void push_argument_of_top_level(lua_State *L, const Runtime *rt) {
  const Resumption *resumption = resumption_of_loop(rt);
  lua_State *thread = resumption != NULL ? resumption->resumer : rt->main_thread;
  lua_Debug frame;
  if (lua_getstack(thread, resumption != NULL ? 0 : top_level_start(rt), &frame) &&
      lua_checkstack(thread, 1) && lua_getlocal(thread, &frame, 1) != NULL)
    lua_xmove(thread, L, 1);
  else
    lua_pushnil(L);
}

/* [-0, +1, -] Pushes the reaction of a pending promise that wakes the top level, or else nil. */
static bool push_waker(lua_State *L, Index promise) {
  if (node_at(L, promise)->reactions == REACTIONS_NONE)
    lua_pushnil(L);
  else
    reactions_push_newest(L, promise);
  while (node_at(L, -1) != NULL && node_at(L, -1)->kind != KIND_WAKER)
    replace_with_slot(L, REACTION_NEXT);
  return node_at(L, -1) != NULL;
}

int waiting_push_top_level(lua_State *L, Runtime *rt) {
  reserve_stack(L, 0);
  Index calls = lua_gettop(L) + 1;
  Index awaited = calls + 1;
  Index waker = calls + 2;
  lua_newtable(L);
  push_argument_of_top_level(L, rt);
  if (!is_pending_promise(L, rt, awaited) || !push_waker(L, awaited)) return 0;
  push_source_of_job(L, rt, waker);
  lua_replace(L, waker);
  index_sleeps(L, rt, calls);
  lua_pushstring(L, describe_awaited(L, calls, awaited));
  return 3;
}

void waiting_push_scope_facts(lua_State *L, Runtime *rt, Index scope) {
  lua_createtable(L, 0, 2);
  Index facts = lua_gettop(L);
  lua_getiuservalue(L, scope, SCOPE_PARENT);
  set_visible_scope(L, facts, "parent");
  const Task *timer = test_type(L, rt, push_user_value(L, scope, SCOPE_TIMER), TYPE_TASK);
  if (timer != NULL) {
    lua_pushnumber(L, timer->delay);
    lua_setfield(L, facts, "timeoutMs");
  }
  lua_settop(L, facts);
}
