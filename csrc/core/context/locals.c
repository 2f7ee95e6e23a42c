#include "locals.h"

/* [-0, +1, m] A table cannot hold nil, so the locals table stands for it. */
static void push_changed_locals(lua_State *L, Index context, Index local, Index value) {
  lua_newtable(L);
  Index locals = lua_gettop(L);
  lua_getiuservalue(L, context, CONTEXT_LOCALS);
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
}

void context_derive_local(lua_State *L, Runtime *rt) {
  Index key = lua_gettop(L) - 1;
  push_changed_locals(L, key - 1, key, key + 1);
  lua_replace(L, key);
  lua_pop(L, 1);
  context_derive(L, rt, CONTEXT_LOCALS);
}

void context_set_local(lua_State *L, Runtime *rt, Index local, Index value) {
  context_push(L, rt);
  push_changed_locals(L, lua_gettop(L), local, value);
  context_derive(L, rt, CONTEXT_LOCALS);
  context_enter(L, rt);
}

bool context_push_local(lua_State *L, Runtime *rt, Index local) {
  if (!current_context(rt)->has_locals) return false;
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

/* The mark travels as an AsyncLocal's value would, under a key that no program has. */
void context_contain_rejections(lua_State *L, Runtime *rt, bool contains) {
  push_root(L, rt, ROOT_RUNTIME);
  lua_pushboolean(L, contains);
  context_derive_local(L, rt);
}

bool context_contains_rejections(lua_State *L, const Runtime *rt) {
  if (!((const Context *)lua_touserdata(L, -1))->has_locals) return false;
  lua_getiuservalue(L, -1, CONTEXT_LOCALS);
  push_root(L, rt, ROOT_RUNTIME);
  lua_rawget(L, -2);
  bool contains = lua_toboolean(L, -1);
  lua_pop(L, 2);
  return contains;
}
