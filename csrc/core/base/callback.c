#include "callback.h"

static int cross_boundary(lua_State *L) {
  const BoundaryCall *crossing = lua_touserdata(L, 1);
  lua_remove(L, 1);
  reserve_stack(L, 0);
  crossing->body(L, crossing->rt, crossing->data);
  return 0;
}

static int leave_realm(lua_State *L, int status, lua_KContext unused) {
  (void)status, (void)unused;
  return lua_gettop(L);
}

static int enter_realm(lua_State *L) {
  lua_callk(L, lua_gettop(L) - 1, LUA_MULTRET, 0, leave_realm);
  return lua_gettop(L);
}

/* A state may hold two copies of the library, and both must mark the stack with the same frames. */
void callbacks_open(Runtime *rt) {
  rt->boundary = cross_boundary;
  rt->realm_entry = enter_realm;
}
