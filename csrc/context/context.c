#include "context.h"

void context_part(lua_State *L, Runtime *rt, int part) {
  if (lua_touserdata(L, -1) != NULL) {
    replace_with_user_value(L, part);
    return;
  }
  lua_pop(L, 1);
  if (part == CONTEXT_REALM)
    push_root(L, rt, ROOT_MAIN_REALM);
  else
    lua_pushnil(L);
}

void context_derive(lua_State *L, Runtime *rt, int part) {
  Index value = lua_gettop(L);
  Index base = value - 1;
  Index before_parts = value;
  for (int each = CONTEXT_REALM; each <= CONTEXT_LOCALS; each++) {
    lua_pushvalue(L, each == part ? value : base);
    if (each != part) context_part(L, rt, each);
  }
  Context parts = {lua_touserdata(L, before_parts + CONTEXT_REALM),
                   lua_touserdata(L, before_parts + CONTEXT_SCOPE),
                   !lua_isnil(L, before_parts + CONTEXT_LOCALS)};
  if (parts.realm == rt->main_realm && parts.scope == NULL && !parts.has_locals) {
    lua_pushboolean(L, false);
    lua_replace(L, base);
  } else {
    *(Context *)lua_newuserdatauv(L, sizeof parts, CONTEXT_LOCALS) = parts;
    lua_replace(L, base);
    for (int each = CONTEXT_LOCALS; each >= CONTEXT_REALM; each--) lua_setiuservalue(L, base, each);
  }
  lua_settop(L, base);
}

void context_change(lua_State *L, Runtime *rt, int part) {
  context_push(L, rt);
  lua_insert(L, -2);
  context_derive(L, rt, part);
  context_enter(L, rt);
}

void context_push_restorer(lua_State *L, Runtime *rt, int part) {
  *(int *)push_object(L, rt, TYPE_RESTORER, sizeof part, 1) = part;
  context_push(L, rt);
  lua_setiuservalue(L, -2, 1);
}

/* [-0, +0, -] Whether the current context and another differ in nothing but one part. */
static bool differs_only_in(lua_State *L, Runtime *rt, Index other, int part) {
  bool is_same = true;
  for (int each = CONTEXT_REALM; is_same && each <= CONTEXT_LOCALS; each++) {
    if (each == part) continue;
    context_push_part(L, rt, each);
    lua_pushvalue(L, other);
    context_part(L, rt, each);
    is_same = lua_rawequal(L, -1, -2);
    lua_pop(L, 2);
  }
  return is_same;
}

/* Unless a coroutine has left a call half done, this allocates nothing and so cannot fail. */
int context_restore(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  const int *part = test_type(L, rt, 1, TYPE_RESTORER);
  luaL_argexpected(L, part != NULL, 1, "Restorer");
  if (differs_only_in(L, rt, push_user_value(L, 1, 1), *part)) {
    context_enter(L, rt);
  } else {
    context_part(L, rt, *part);
    context_change(L, rt, *part);
  }
  return 0;
}

static int return_above_restorer(lua_State *L, int status, lua_KContext unused) {
  (void)status, (void)unused;
  return lua_gettop(L) - 2;
}

int context_call_then_restore(lua_State *L) {
  lua_toclose(L, 2);
  lua_callk(L, lua_gettop(L) - 3, LUA_MULTRET, 0, return_above_restorer);
  return return_above_restorer(L, LUA_OK, 0);
}

typedef struct Protected {
  Runtime *rt;
  Rest rest;
  int variant;
} Protected;

static int run_protected(lua_State *L) {
  Protected call = *(Protected *)lua_touserdata(L, -1);
  lua_pop(L, 1);
  return call.rest(L, call.rt, call.variant);
}

static int end_protected(lua_State *L, int status, lua_KContext unused) {
  (void)unused;
  lua_pushvalue(L, 1);
  context_enter(L, upvalue_runtime(L));
  return status == LUA_OK || status == LUA_YIELD ? 1 : lua_error(L);
}

int context_protect(lua_State *L, Runtime *rt, Rest rest, int variant) {
  Protected call = {rt, rest, variant};
  context_push(L, rt);
  lua_pushcfunction(L, run_protected);
  lua_rotate(L, 1, 2);
  lua_pushlightuserdata(L, &call);
  return end_protected(L, lua_pcallk(L, lua_gettop(L) - 2, 1, 0, 0, end_protected), 0);
}

/* A table cannot hold nil, so the locals table stands for it. */
void context_set_local(lua_State *L, Runtime *rt, Index local, Index value) {
  lua_newtable(L);
  Index locals = lua_gettop(L);
  context_push_part(L, rt, CONTEXT_LOCALS);
  Index inherited = locals + 1;
  lua_pushnil(L);
  while (lua_istable(L, inherited) && lua_next(L, inherited)) {
    lua_pushvalue(L, -2);
    lua_pushvalue(L, lua_rawequal(L, -2, inherited) ? locals : -2);
    lua_rawset(L, locals);
    lua_pop(L, 1);
  }
  lua_settop(L, locals);
  lua_pushvalue(L, local);
  lua_pushvalue(L, lua_isnil(L, value) ? locals : value);
  lua_rawset(L, locals);
  context_change(L, rt, CONTEXT_LOCALS);
}

bool context_push_local(lua_State *L, Runtime *rt, Index local) {
  if (rt->context == NULL || !rt->context->has_locals) return false;
  context_push(L, rt);
  replace_with_user_value(L, CONTEXT_LOCALS);
  lua_pushvalue(L, local);
  if (lua_rawget(L, -2) == LUA_TNIL) {
    lua_pop(L, 2);
    return false;
  }
  if (lua_rawequal(L, -1, -2)) {
    lua_pop(L, 1);
    lua_pushnil(L);
  }
  lua_remove(L, -2);
  return true;
}
