/*
 * The module `microtask.io.curl`: libcurl's multi-socket interface and its URL parser, with no
 * policy. `lua/meta/curl.lua` describes it. As in the core, these files are compiled as one unit.
 */
#define INTERNAL static

#include "client.c"
#include "transfer.c"
#include "url.c"

int luaopen_microtask_io_curl(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"newClient", client_new}, {"parseUrl", url_parse}, {NULL, NULL}};
  client_define(L);
  transfer_define(L);
  luaL_newlib(L, functions);
  return 1;
}
