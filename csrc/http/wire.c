/*
 * The module `microtask.http.wire`: HTTP and WebSocket as bytes. It does no I/O, and
 * `lua/microtask/http/types/wire.lua` describes it. As in the core, these files are compiled as one
 * unit.
 */
#define _GNU_SOURCE
#define INTERNAL static

#include "body.c"
#include "frames.c"
#include "headers.c"
#include "input.c"
#include "keys.c"
#include "parser.c"
#include "reasons.c"
#include "response.c"
#include "routes.c"
#include "rules.c"
#include "target.c"

/* Everything else is hidden, so that our llhttp and a host's own never meet. */
__attribute__((visibility("default"))) int luaopen_microtask_http_wire(lua_State *L) {
  lua_newtable(L);
  define_frames(L);
  define_headers(L);
  define_keys(L);
  define_parser(L);
  define_response(L);
  define_routes(L);
  define_target(L);
  return 1;
}
