#include "generator.h"

#include "../base/errors.h"
#include "../base/repair_list.h"
#include "../context/clock_choice.h"
#include "../context/ownership.h"
#include "../failure/failure.h"
#include "await.h"
#include "call.h"
#include "resumption.h"
#include "waitlist.h"

/*
 * A request is a promise that has its RequestKind as its `input`. The body runs in the context of
 * the current request. The generator's own context has only its realm, which is all that its jobs
 * need.
 */
enum {
  GENERATOR_BODY =
      SLOT(5, ONLY(KIND_GENERATOR)), /* the function and its arguments, until it starts */
  GENERATOR_CLOSING = SLOT(
      6, ONLY(KIND_GENERATOR)), /* the error that `close` raised, with the value to end on at [1] */
  GENERATOR_LOCALS =
      SLOT(7, ONLY(KIND_GENERATOR)), /* a context, kept over a yield inside `AsyncLocal:run` */
  GENERATOR_CONTEXT_SLOT = 8
};

int call_generator_function(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  lua_pushvalue(L, lua_upvalueindex(WRAPPER_CALLABLE));
  lua_insert(L, 1);
  pack_values(L, lua_gettop(L));
  Generator *generator =
      push_object(L, rt, TYPE_GENERATOR, sizeof *generator, GENERATOR_CONTEXT_SLOT);
  generator->member = (Member){.node = {.kind = KIND_GENERATOR}, .serial = next_serial(rt)};
  slot_store(L, 2, GENERATOR_BODY, 1);
  waitlist_new(L, rt);
  slot_set(L, 2, GENERATOR_BACKLOG);
  if (!context_state(rt)->has_realms && !context_state(rt)->has_clocks) return 1;
  push_root(L, rt, ROOT_DEFAULT_CONTEXT);
  if (lua_isnil(L, lua_upvalueindex(WRAPPER_REALM)))
    context_push_part(L, rt, CONTEXT_REALM);
  else
    lua_pushvalue(L, lua_upvalueindex(WRAPPER_REALM));
  context_derive(L, rt, CONTEXT_REALM);
  if (context_state(rt)->has_clocks) {
    context_push(L, rt);
    context_take_clock_choice(L, rt);
  }
  node_set_context(L, &generator->member.node, GENERATOR_CONTEXT_SLOT);
  return 1;
}

/* [-0, +(0|1), -] Pushes the oldest request that cancellation has not settled. */
static Node *take_from_backlog(lua_State *L, Index generator) {
  slot_get(L, generator, GENERATOR_BACKLOG);
  return waitlist_take(L);
}

/* The body's side. Each continuation follows one await or pause. */

static int return_result(lua_State *L, int status, lua_KContext frame) {
  (void)status;
  Runtime *rt = upvalue_runtime(L);
  if (running_call(L, rt) == NULL) return await_again(L, frame, return_result);
  return await_take(L, rt, frame);
}

static int await_result(lua_State *L, int status, lua_KContext unused) {
  (void)status, (void)unused;
  if (lua_gettop(L) == 0) return 0;
  lua_settop(L, 1);
  return await_then(L, upvalue_runtime(L), return_result);
}

static int run_generator(lua_State *L) {
  lua_callk(L, lua_gettop(L) - 1, LUA_MULTRET, 0, await_result);
  return await_result(L, LUA_OK, 0);
}

/* Runs in place of the body when a generator that has not started, or has ended, is closed. */
static int run_nothing(lua_State *L) {
  return await_result(L, LUA_OK, 0);
}

static int raise_closing(lua_State *L, int status, lua_KContext frame) {
  (void)status;
  Runtime *rt = upvalue_runtime(L);
  if (running_call(L, rt) == NULL) return await_again(L, frame, raise_closing);
  await_take(L, rt, frame);
  lua_settop(L, 1);
  push_error(L, rt, "GeneratorClosed", "the generator is being closed");
  lua_insert(L, 1);
  lua_rawseti(L, 1, 1);
  activation_push_call(L, async_state(rt)->active);
  slot_store(L, 2, GENERATOR_CLOSING, 1);
  lua_settop(L, 1);
  return lua_error(L);
}

/* The stack holds the thread's mark, and then the request's value and its kind. */
static int obey_request(lua_State *L, int status, lua_KContext unused) {
  (void)status, (void)unused;
  Runtime *rt = upvalue_runtime(L);
  if (running_call(L, rt) == NULL) {
    lua_settop(L, 1);
    return lua_yieldk(L, 0, 0, obey_request);
  }
  RequestKind kind = (RequestKind)lua_tointeger(L, 3);
  lua_copy(L, 2, 1);
  lua_settop(L, 1);
  if (kind == REQUEST_NEXT) return 1;
  return kind == REQUEST_CLOSE ? await_then(L, rt, raise_closing) : lua_error(L);
}

static int pause_generator(lua_State *L, int status, lua_KContext frame) {
  (void)status;
  Runtime *rt = upvalue_runtime(L);
  if (running_call(L, rt) == NULL) return await_again(L, frame, pause_generator);
  await_take(L, rt, frame);
  lua_settop(L, 1);
  push_own_mark(L);
  lua_insert(L, 1);
  async_state(rt)->active->state = CALL_YIELDED;
  return lua_yieldk(L, 1, 0, obey_request);
}

/* [-0, +0, -] */
static bool is_being_unwound(lua_State *L, const Activation *active) {
  activation_push_call(L, active);
  replace_with_slot(L, GENERATOR_REQUEST);
  bool is_unwound = node_at(L, -1)->input == REQUEST_UNWIND;
  lua_pop(L, 1);
  return is_unwound;
}

int generator_yield(lua_State *L, Runtime *rt) {
  Activation *active = enclosing_call(L, rt);
  if (active == NULL || active->call->kind != KIND_GENERATOR) {
    return luaL_error(L, "cannot yield outside the body of an asyncGenerator");
  }
  if (suspendable_call(L, rt) == NULL) return await_refuse(L, rt, "yield");
  /* Nothing would resume a closed realm's generator, so its `yield` raises, as its `await` does. */
  if (UNLIKELY(current_context(rt)->is_in_realm) && is_being_unwound(L, active)) {
    lua_settop(L, 0);
    return await_arguments(L, rt, active);
  }
  lua_settop(L, 1);
  return await_then(L, rt, pause_generator);
}

/* The resumer's side. */

/* [-1, +0, m] */
static void fulfil_request(lua_State *L, Runtime *rt, Index request, bool is_done) {
  lua_createtable(L, 0, 2);
  lua_insert(L, -2);
  lua_setfield(L, -2, "value");
  lua_pushboolean(L, is_done);
  lua_setfield(L, -2, "done");
  promise_settle(L, rt, request, OUTCOME_ONE_VALUE);
}

/* [-0, +0, m] */
static void enter_context_of(lua_State *L, Runtime *rt, Index generator, Index request) {
  node_push_context(L, rt, request);
  if (slot_get(L, generator, GENERATOR_LOCALS) == LUA_TNIL) {
    lua_pop(L, 1);
  } else {
    replace_with_user_value(L, CONTEXT_LOCALS);
    context_derive(L, rt, CONTEXT_LOCALS);
  }
  context_enter(L, rt);
}

/* [-0, +0, m] No scope lists a paused generator, so its realm must, in order to unwind it. */
static void list_with_own_realm(lua_State *L, const Runtime *rt, Index generator) {
  if (!node_at(L, generator)->needs_routing) return;
  node_push_context(L, rt, generator);
  replace_with_user_value(L, CONTEXT_REALM);
  replace_with_user_value(L, REALM_GENERATORS);
  set_add(L, generator);
  lua_pop(L, 1);
}

/* [-1, +0, e] Has the body take the request's value. Returns as `generator_prepare` does. */
static int hand_over(lua_State *L, Runtime *rt, Index index, Index request) {
  lua_State *thread = call_thread(L, index);
  RequestKind kind = node_at(L, request)->input;
  if (thread != NULL) {
    if (lua_status(thread) != LUA_YIELD) return 0;
    lua_pushinteger(L, kind);
    lua_xmove(L, thread, 2);
    return 2;
  }
  bool is_new = slot_get(L, index, GENERATOR_BODY) != LUA_TNIL;
  slot_clear(L, index, GENERATOR_BODY);
  if (kind == REQUEST_NEXT && is_new) {
    list_with_own_realm(L, rt, index);
    push_closure(L, rt, run_generator, 0);
    lua_insert(L, -2);
    call_load(L, rt, index, unpack_values(L));
    return lua_gettop(call_thread(L, index)) - 1;
  }
  /* One that was given up may still be on some promise's list, so it must never await again. */
  if (kind == REQUEST_CLOSE && !node_at(L, index)->is_given_up) {
    push_closure(L, rt, run_nothing, 0);
    lua_pushvalue(L, request + 1);
    call_load(L, rt, index, 1);
    return lua_gettop(call_thread(L, index)) - 1;
  }
  if (kind == REQUEST_NEXT || kind == REQUEST_CLOSE) {
    fulfil_request(L, rt, request, true);
  } else {
    lua_pop(L, 1);
    promise_reject(L, rt, request);
  }
  return NOT_READY;
}

int generator_prepare(lua_State *L, Runtime *rt, Index index) {
  Generator *generator = generator_at(L, index);
  Index request = index + 1;
  int count = NOT_READY;
  generator->is_busy = true;
  while (count == NOT_READY && take_from_backlog(L, index) != NULL) {
    slot_store(L, index, GENERATOR_REQUEST, request);
    int note = repair_note(L, rt, index);
    enter_context_of(L, rt, index, request);
    slot_take(L, request, REQUEST_VALUE);
    count = hand_over(L, rt, index, request);
    repair_dismiss(rt, note);
    lua_settop(L, index);
  }
  if (count == NOT_READY) {
    generator->is_busy = false;
    slot_clear(L, index, GENERATOR_REQUEST);
  } else if (rt->features & FEATURE_OBSERVED) {
    observe_subject(L, rt, lua_status(call_thread(L, index)) == LUA_YIELD ? "resume" : "start",
                    index);
  }
  return count;
}

/* [-0, +0, -] AsyncLocal values that the body itself has set must still hold after its yield. */
static void keep_own_locals(lua_State *L, Runtime *rt, Index generator, Index request) {
  context_push_part(L, rt, CONTEXT_LOCALS);
  node_push_context(L, rt, request);
  replace_with_user_value(L, CONTEXT_LOCALS);
  if (lua_rawequal(L, -1, -2))
    lua_pushnil(L);
  else
    context_push(L, rt);
  slot_set(L, generator, GENERATOR_LOCALS);
  lua_pop(L, 2);
}

/* [-0, +0, -] If the failure on top is the one that `close` raised, replaces it with its value. */
static bool take_closing_value(lua_State *L, Index generator) {
  Index failure = lua_gettop(L);
  bool is_closing = slot_get(L, generator, GENERATOR_CLOSING) != LUA_TNIL &&
                    failure_has_reason(L, failure, failure + 1);
  if (is_closing) {
    lua_rawgeti(L, failure + 1, 1);
    lua_replace(L, failure);
  }
  lua_pop(L, 1);
  return is_closing;
}

void generator_answer(lua_State *L, Runtime *rt, Index generator, CallState state) {
  Index request = generator + 1;
  lua_settop(L, generator + 1);
  slot_get(L, generator, GENERATOR_REQUEST);
  lua_insert(L, request);
  keep_own_locals(L, rt, generator, request);
  if (state == CALL_FAILED && !take_closing_value(L, generator)) {
    promise_settle(L, rt, request, OUTCOME_REJECTED);
  } else {
    fulfil_request(L, rt, request, state != CALL_YIELDED);
  }
  lua_settop(L, generator);
}
