/*
 * The module `microtask.io.curl`: libcurl's multi-socket interface, its URL parser, and the
 * decoders of compressed bodies. `lua/microtask/io/types/curl.lua` describes it. As in the core,
 * these files are compiled as one unit.
 */
#define _POSIX_C_SOURCE 200809L
#define INTERNAL static

#include "callbacks.c"
#include "client.c"
#include "decoder.c"
#include "transfer.c"
#include "url.c"

int luaopen_microtask_io_curl(lua_State *L) {
  static const luaL_Reg functions[] = {{"newClient", client_new},
                                       {"newDecoder", decoder_new},
                                       {"parseUrl", url_parse},
                                       {NULL, NULL}};
  client_define(L);
  decoder_define(L);
  transfer_define(L);
  luaL_newlib(L, functions);
  return 1;
}
