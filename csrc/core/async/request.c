#include "request.h"

#include "resume.h"
#include "waitlist.h"

/* [-0, +0, m] */
static void enter_realm_of(lua_State *L, Runtime *rt, Index generator) {
  if (!context_state(rt)->has_realms) return;
  node_push_context(L, rt, generator);
  replace_with_user_value(L, CONTEXT_REALM);
  context_change(L, rt, CONTEXT_REALM);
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
  if (context_state(rt)->has_realms) return context_protect(L, rt, make_request, (int)kind);
  return make_request(L, rt, (int)kind);
}
