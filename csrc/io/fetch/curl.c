/*
 * The module `microtask.io.curl`: libcurl's multi-socket interface, its URL parser, and the
 * decoders of compressed bodies. `lua/microtask/io/types/curl.lua` describes it. As in the core,
 * these files are compiled as one unit.
 */
#define _POSIX_C_SOURCE 200809L
#define INTERNAL static

#include <pthread.h>

#include "callbacks.c"
#include "client.c"
#include "decoder.c"
#include "transfer.c"
#include "url.c"

static CURLcode start_outcome;

static void start_libcurl(void) {
  start_outcome = curl_global_init(CURL_GLOBAL_DEFAULT);
}

/*
 * [-0, +0, e] libcurl is started once for the process, after our own set-up of OpenSSL. It is never
 * ended, since a thread of its own may still be looking up a name.
 */
static void start_libraries(lua_State *L) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  lua_getglobal(L, "require");
  lua_pushliteral(L, "microtask.io.openssl");
  lua_call(L, 1, 0);
  pthread_once(&once, start_libcurl);
  if (start_outcome != CURLE_OK) luaL_error(L, "cannot start libcurl");
}

int luaopen_microtask_io_curl(lua_State *L) {
  static const luaL_Reg functions[] = {{"newClient", client_new},
                                       {"newDecoder", decoder_new},
                                       {"parseUrl", url_parse},
                                       {NULL, NULL}};
  start_libraries(L);
  client_define(L);
  decoder_define(L);
  transfer_define(L);
  luaL_newlib(L, functions);
  return 1;
}
