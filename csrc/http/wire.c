/*
 * The module `microtask.http.wire`: HTTP/1.1 and WebSocket as bytes.
 * `lua/microtask/http/types/wire.lua` describes it. As in the core, these files are compiled as one
 * unit.
 */
#define _GNU_SOURCE
#define INTERNAL static

#include "input.c"

#include "message/authority.c"
#include "message/digest.c"
#include "message/reasons.c"
#include "message/response.c"
#include "message/routes.c"
#include "message/target.c"

#include "h1/body.c"
#include "h1/cycle.c"
#include "h1/format.c"
#include "h1/parser.c"
#include "h1/rules.c"

#include "websocket/flow.c"
#include "websocket/frames.c"
#include "websocket/keys.c"
#include "websocket/queue.c"
#include "websocket/reading.c"
#include "websocket/text.c"
#include "websocket/writing.c"

/* Everything else is hidden, so that our llhttp and a host's own never meet. */
__attribute__((visibility("default"))) int luaopen_microtask_http_wire(lua_State *L) {
  lua_newtable(L);
  define_cycle(L);
  define_dates(L);
  define_digest(L);
  define_flow(L);
  define_keys(L);
  define_methods(L);
  define_reasons(L);
  define_routes(L);
  define_target(L);
  return 1;
}
