#include "locals.h"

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
  if (!rt->context->has_locals) return false;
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
