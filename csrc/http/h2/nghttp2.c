/*
 * The module `microtask.http.nghttp2`: HTTP/2 as bytes. `lua/microtask/http/types/nghttp2.lua`
 * describes it. As in the core, these files are compiled as one unit.
 */
#define _GNU_SOURCE
#define INTERNAL static

/* The files that it shares with `microtask.http.wire` hold more than it needs. */
#pragma GCC diagnostic ignored "-Wunused-function"

#include "../input.c"
#include "../message/authority.c"
#include "../message/response.c"
#include "../message/target.c"

#include "allowance.c"
#include "events.c"
#include "memory.c"
#include "requests.c"
#include "responses.c"
#include "session.c"

__attribute__((visibility("default"))) int luaopen_microtask_http_nghttp2(lua_State *L) {
  lua_newtable(L);
  lua_newtable(L);
  define_session(L);
  define_events(L);
  define_requests(L);
  define_responses(L);
  lua_pop(L, 1);
  return 1;
}
