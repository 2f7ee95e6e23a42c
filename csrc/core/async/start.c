#include "start.h"

#include "../base/shared_tables.h"
#include "../context/clock_choice.h"
#include "../context/name.h"
#include "../context/ownership.h"
#include "../promise/job.h"
#include "../promise/reaction_list.h"
#include "resume.h"
#include "waitlist.h"

/* Before its own arguments, a body is given the catcher and the callable. */
#define BODY_ARGUMENTS 2

bool shields_are_pending(lua_State *L, Runtime *rt) {
  Index set = lua_gettop(L) + 1;
  bool is_pending = false;
  push_root(L, rt, ROOT_SHIELDS);
  for (lua_pushnil(L); !is_pending && lua_next(L, set); lua_pop(L, 1)) {
    is_pending = node_at(L, -2)->outcome == OUTCOME_PENDING;
  }
  lua_settop(L, set - 1);
  return is_pending;
}

/* The stack holds the caller's context, then the callable and its arguments. */
static int create_and_launch(lua_State *L, Runtime *rt, Kind kind) {
  call_create(L, rt, kind, lua_gettop(L) - LAUNCH_RESULT);
  if (kind == KIND_SHIELD) add_to_root_set(L, rt, ROOT_SHIELDS, LAUNCH_RESULT);
  lua_pushvalue(L, LAUNCH_RESULT);
  return call_launch(L, rt, LAUNCH_RESULT);
}

static int start_in_scope(lua_State *L, Runtime *rt, int kind) {
  reserve_stack(L, 0);
  context_push(L, rt);
  lua_insert(L, LAUNCH_CONTEXT);
  context_change(L, rt, CONTEXT_SCOPE);
  return create_and_launch(L, rt, (Kind)kind);
}

int call_start_in(lua_State *L, Runtime *rt, Kind kind) {
  call_check_depth(L, rt);
  return context_protect(L, rt, start_in_scope, (int)kind);
}

static int start_named(lua_State *L, Runtime *rt, int kind) {
  reserve_stack(L, 0);
  label_new(L, rt, 1);
  context_push(L, rt);
  lua_replace(L, LAUNCH_CONTEXT);
  context_change(L, rt, CONTEXT_LABEL);
  return create_and_launch(L, rt, (Kind)kind);
}

int call_start_named(lua_State *L, Runtime *rt) {
  call_check_depth(L, rt);
  return context_protect(L, rt, start_named, KIND_CALL);
}

static int start_here(lua_State *L, Runtime *rt, int kind) {
  reserve_stack(L, 0);
  context_push(L, rt);
  lua_insert(L, LAUNCH_CONTEXT);
  return create_and_launch(L, rt, (Kind)kind);
}

static int start_with_care(lua_State *L, Runtime *rt) {
  call_check_depth(L, rt);
  if (context_state(rt)->has_realms) return context_protect(L, rt, start_here, KIND_CALL);
  return start_here(L, rt, KIND_CALL);
}

HOT bool can_start_directly(const Runtime *rt, int count) {
  return !(rt->features & FEATURE_OBSERVED) && count <= FEW_VALUES &&
         (async_state(rt)->active == NULL || async_state(rt)->active->nesting < MAX_NESTING);
}

/* [-0, +1, m] Pushes a coroutine that will call `callable` with the values `first` to `last`. */
HOT lua_State *push_loaded_thread(lua_State *L, Runtime *rt, Node *call, int callable, Index first,
                                  Index last) {
  lua_State *thread = push_body_thread(L, rt, call);
  lua_pushvalue(L, callable);
  for (Index argument = first; argument <= last; argument++) lua_pushvalue(L, argument);
  lua_xmove(L, thread, last - first + 2);
  return thread;
}

/*
 * Starts a call in the current context, with the stack's values from `first` to `top` as its
 * arguments. The coroutine stays on the stack, and goes into the call only if it outlasts this.
 */
HOT int start_directly(lua_State *L, Runtime *rt, int callable, Index first, Index top) {
  Index index = top + 1;
  Node *call = member_new(L, rt, KIND_CALL);
  lua_State *thread = push_loaded_thread(L, rt, call, callable, first, top);
  int count = top - first + 1 + BODY_ARGUMENTS;
  Activation active = activation_new(L, rt, index, call, thread, NULL);
  const Context *context = active.context;
  int status = switch_to(L, rt, &active, &count);
  if (has_returned(rt, &active, status, count)) {
    take_results(L, rt, &active, count);
    if (count == 1 && call->reactions == REACTIONS_NONE && !call->is_enrolled &&
        !may_be_thenable(lua_type(L, index + 1)))
      commit_result(L, index, call, OUTCOME_ONE_VALUE);
    else
      resolve_call(L, rt, &active, count);
  } else {
    slot_set(L, index, CALL_THREAD);
    call_note_thread(call, thread);
    if (!has_suspended(rt, &active)) call_follow_through(L, rt, &active, status, count);
  }
  if (UNLIKELY(current_context(rt) != context)) node_enter_context(L, rt, index, call);
  return 1;
}

int call_start(lua_State *L, Runtime *rt) {
  Index top = lua_gettop(L);
  if (can_start_directly(rt, top) &&
      !(context_state(rt)->has_realms && is_of_another_realm(L, rt, 1))) {
    return start_directly(L, rt, 1, 2, top);
  }
  return start_with_care(L, rt);
}

int call_async_function(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  Index top = lua_gettop(L);
  const Realm *realm = UNLIKELY(context_state(rt)->has_realms)
                           ? lua_touserdata(L, lua_upvalueindex(WRAPPER_REALM))
                           : NULL;
  if (can_start_directly(rt, top) && (realm == NULL || realm == current_context(rt)->realm)) {
    return start_directly(L, rt, lua_upvalueindex(WRAPPER_CALLABLE), 1, top);
  }
  lua_pushvalue(L, lua_upvalueindex(WRAPPER_CALLABLE));
  lua_insert(L, 1);
  return start_with_care(L, rt);
}

bool call_can_start_first(lua_State *L, Runtime *rt, Index first, Index last) {
  return can_start_directly(rt, last - first) &&
         !(context_state(rt)->has_realms && is_of_another_realm(L, rt, first));
}

typedef struct Stopped {
  Activation active;
  int status, count;
} Stopped;

/* The call no longer counts as running, and a finalizer may cancel the scope around its own. */
static int follow_through_protected(lua_State *L) {
  enum { CALL = 1, STOPPED, SCOPE };
  Runtime *rt = runtime_find(L);
  Stopped *stopped = lua_touserdata(L, STOPPED);
  const Scope *scope = lua_touserdata(L, SCOPE);
  if (scope->enrols_late && stopped->status == LUA_OK) scope_enrol_late(L, rt, SCOPE);
  stopped->active.index = CALL;
  call_follow_through(L, rt, &stopped->active, stopped->status, stopped->count);
  return 0;
}

/* Whether nothing knows of a call that has just returned, so that settling it needs no memory. */
static bool is_untouched(const Node *call) {
  return call->outcome == OUTCOME_PENDING && call->reactions == REACTIONS_NONE &&
         !call->is_enrolled && !call->has_raised && !call->has_unlisted_thread;
}

/*
 * All that can fail is done before the scope is entered, and a call that simply suspends, or ends
 * with no result, needs nothing more inside it. Only the others pay for a protected call.
 */
void call_start_first(lua_State *L, Runtime *rt, Index scope, Index first, Index last,
                      Index reaction, bool may_go_ahead) {
  Index index = lua_gettop(L) + 1;
  Node *call = member_new_in_scope(L, rt, KIND_CALL, scope);
  lua_State *thread = push_loaded_thread(L, rt, NULL, first, first + 1, last);
  slot_set(L, index, CALL_THREAD);
  if (reaction != 0) {
    lua_pushvalue(L, reaction);
    reactions_add(L, index, call, node_at(L, reaction));
  }
  scope_begin(L, rt, scope);
  context_push(L, rt);
  lua_pushvalue(L, scope);
  context_enter(L, rt);
  Queue *queue = may_go_ahead ? default_queue(rt) : NULL;
  Stopped stopped = {activation_new(L, rt, index, call, thread, queue), LUA_OK,
                     last - first + BODY_ARGUMENTS};
  stopped.status = switch_to(L, rt, &stopped.active, &stopped.count);
  int status = LUA_OK;
  if (has_returned(rt, &stopped.active, stopped.status, stopped.count) && stopped.count == 0 &&
      is_untouched(call)) {
    slot_take(L, index, CALL_THREAD);
    take_results(L, rt, &stopped.active, 0);
    call->outcome = OUTCOME_NO_VALUE;
  } else if (!has_suspended(rt, &stopped.active)) {
    lua_pushcfunction(L, follow_through_protected);
    lua_pushvalue(L, index);
    lua_pushlightuserdata(L, &stopped);
    lua_pushvalue(L, scope);
    status = lua_pcall(L, 3, 0, 0);
    if (status != LUA_OK) lua_insert(L, -2);
  }
  context_enter(L, rt);
  if (status != LUA_OK) lua_error(L);
}

/* [-0, +0, m] */
static void enter_realm_of(lua_State *L, Runtime *rt, Index generator) {
  if (!context_state(rt)->has_realms) return;
  node_push_context(L, rt, generator);
  replace_with_user_value(L, CONTEXT_REALM);
  context_change(L, rt, CONTEXT_REALM);
}

/* [-0, +0, m] A generator that was made in `clock:run` stays on that clock, whoever asks it. */
static void enter_clock_of(lua_State *L, Runtime *rt, Index generator) {
  if (!context_state(rt)->has_clocks) return;
  context_push(L, rt);
  node_push_context(L, rt, generator);
  context_take_clock_choice(L, rt);
  context_enter(L, rt);
}

/* [-0, +0, m] */
static void add_to_backlog(lua_State *L, Index generator, Index request) {
  waitlist_add(L, slot_push(L, generator, GENERATOR_BACKLOG), request);
  lua_pop(L, 1);
}

static int make_request(lua_State *L, Runtime *rt, int kind) {
  enum { CONTEXT = 1, REQUEST, GENERATOR, VALUE };
  Generator *generator = generator_at(L, 1);
  lua_settop(L, 2);
  reserve_stack(L, 0);
  context_push(L, rt);
  enter_realm_of(L, rt, 1);
  enter_clock_of(L, rt, 1);
  if (realm_refuses_entry(L, rt, 3)) return 1;
  member_new(L, rt, KIND_REQUEST)->input = (unsigned)kind;
  lua_rotate(L, CONTEXT, 2);
  slot_set(L, REQUEST, REQUEST_VALUE);
  slot_store(L, REQUEST, REQUEST_GENERATOR, GENERATOR);
  member_enrol(L, rt, REQUEST);
  add_to_backlog(L, GENERATOR, REQUEST);
  if (!generator->is_busy || generator->member.node.is_given_up) return call_launch(L, rt, REQUEST);
  if (kind != REQUEST_UNWIND && member_is_cancelled(L, rt, REQUEST))
    member_interrupt_later(L, rt, REQUEST);
  lua_pushvalue(L, CONTEXT);
  context_enter(L, rt);
  lua_settop(L, REQUEST);
  return 1;
}

int generator_request(lua_State *L, Runtime *rt, RequestKind kind) {
  call_check_depth(L, rt);
  if (context_state(rt)->has_realms || context_state(rt)->has_clocks)
    return context_protect(L, rt, make_request, (int)kind);
  return make_request(L, rt, (int)kind);
}
