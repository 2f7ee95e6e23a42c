#include "belongings.h"

#include "context.h"
#include "ownership.h"

/* [-0, +0, e] For the realm on top. */
static void add_closer(lua_State *L, Runtime *rt, Index resource, Index closer) {
  const Realm *realm = lua_touserdata(L, -1);
  if (realm == context_state(rt)->main_realm) return;
  if (realm->is_closed) {
    lua_pushvalue(L, closer);
    lua_pushvalue(L, resource);
    lua_call(L, 1, 0);
    return;
  }
  lua_getiuservalue(L, -1, REALM_CLOSERS);
  lua_pushvalue(L, resource);
  lua_pushvalue(L, closer);
  lua_rawset(L, -3);
  lua_pop(L, 1);
}

void realm_own(lua_State *L, Runtime *rt, Index resource, Index closer, Index callable) {
  if (!context_state(rt)->has_realms) return;
  Index top = lua_gettop(L);
  reserve_stack(L, 0);
  context_push_part(L, rt, CONTEXT_REALM);
  add_closer(L, rt, resource, closer);
  if (callable != 0 && push_other_realm_of(L, rt, callable)) add_closer(L, rt, resource, closer);
  lua_settop(L, top);
}

/* A listener is a wrapper with one more upvalue: the realm that was current when it was added. */
enum { LISTENER_ADDER = WRAPPER_MARK + 1 };

static int call_listener(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  const Realm *realm = lua_touserdata(L, lua_upvalueindex(WRAPPER_REALM));
  if (realm->is_closed) return 0;
  reserve_stack(L, 0);
  lua_pushnil(L);
  context_push_restorer(L, rt, CONTEXT_REALM);
  lua_pushvalue(L, lua_upvalueindex(WRAPPER_CALLABLE));
  lua_rotate(L, 1, 3);
  if (realm != current_context(rt)->realm) {
    lua_pushvalue(L, lua_upvalueindex(WRAPPER_REALM));
    context_change(L, rt, CONTEXT_REALM);
  }
  return context_call_then_restore(L);
}

void realm_push_listener(lua_State *L, Runtime *rt, Index callable) {
  reserve_stack(L, 0);
  lua_pushvalue(L, callable);
  lua_pushvalue(L, callable);
  if (realm_of_function(L, rt) == NULL) context_push_part(L, rt, CONTEXT_REALM);
  lua_pushlightuserdata(L, &edit_context_state(rt)->wrapper_mark);
  context_push_part(L, rt, CONTEXT_REALM);
  push_closure(L, rt, call_listener, LISTENER_ADDER - 1);
}

/* [-1, +0, -] For the realm on top, which is the main one if it has no maker. */
static bool may_hear(lua_State *L, const Realm *owner, Index reason) {
  const Realm *realm = lua_touserdata(L, -1);
  bool is_own_stop =
      replace_with_user_value(L, REALM_OVERRUN) != LUA_TNIL && lua_rawequal(L, -1, reason);
  lua_pop(L, 1);
  if (realm->is_closed || is_own_stop) return false;
  while (owner != NULL && owner != realm) owner = owner->maker;
  return owner != NULL || realm->maker == NULL;
}

bool realm_listener_may_hear(lua_State *L, Index listener, const Realm *owner, Index reason) {
  lua_getupvalue(L, listener, WRAPPER_REALM);
  if (!may_hear(L, owner, reason)) return false;
  lua_getupvalue(L, listener, LISTENER_ADDER);
  return may_hear(L, owner, reason);
}

bool is_unreported_stop(lua_State *L, const Runtime *rt) {
  push_root(L, rt, ROOT_OVERRUN);
  if (lua_isuserdata(L, -1)) replace_with_user_value(L, REALM_OVERRUN);
  bool is_same = lua_istable(L, -1) && lua_rawequal(L, -1, -2);
  lua_pop(L, 1);
  return is_same;
}

void realm_push_owner_of_listener(lua_State *L, const Runtime *rt, Index listener) {
  lua_getupvalue(L, listener, LISTENER_ADDER);
  if (lua_touserdata(L, -1) != context_state(rt)->main_realm) return;
  lua_pop(L, 1);
  lua_getupvalue(L, listener, WRAPPER_REALM);
}
