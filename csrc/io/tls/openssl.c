/*
 * The module `microtask.io.openssl`: TLS as a function from bytes to bytes, which never touches a
 * socket. `lua/microtask/io/types/openssl.lua` describes it. As in the core, these files are
 * compiled as one unit.
 */
#define INTERNAL static

#include "context.c"
#include "session.c"
#include "wire.c"

int luaopen_microtask_io_openssl(lua_State *L) {
  define_context(L);
  define_session(L);
  lua_newtable(L);
  lua_pushcfunction(L, tls_new_context);
  lua_setfield(L, -2, "newContext");
  lua_pushcfunction(L, tls_new_session);
  lua_setfield(L, -2, "newSession");
  return 1;
}
