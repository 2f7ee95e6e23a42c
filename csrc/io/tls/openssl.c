/*
 * The module `microtask.io.openssl`: TLS as a function from bytes to bytes, which never touches a
 * socket. `lua/microtask/io/types/openssl.lua` describes it. As in the core, these files are
 * compiled as one unit.
 */
#define INTERNAL static

#include "authorities.c"
#include "context.c"
#include "names.c"
#include "pem.c"
#include "session.c"
#include "wire.c"

/*
 * OpenSSL belongs to the process, and is never taken apart: at the exit another thread may still be
 * using it. Only its first user can ask for that, so the other modules load this one first.
 */
int luaopen_microtask_io_openssl(lua_State *L) {
  static const luaL_Reg functions[] = {{"findCode", tls_find_code},
                                       {"findDefaultPaths", tls_find_default_paths},
                                       {"newAuthorities", tls_new_authorities},
                                       {"newContext", tls_new_context},
                                       {"newSession", tls_new_session},
                                       {"toAscii", tls_to_ascii},
                                       {NULL, NULL}};
  if (!OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL))
    return luaL_error(L, "cannot start OpenSSL");
  define_authorities(L);
  define_context(L);
  define_session(L);
  luaL_newlib(L, functions);
  return 1;
}
