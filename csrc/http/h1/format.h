/* A response's head as HTTP/1.1 writes it, with its body if that is a short string. */
#ifndef MICROTASK_FORMAT_H
#define MICROTASK_FORMAT_H

#include "../message/response.h"
#include "parser.h"

typedef struct Draft {
  Response response;
  bool must_close;     /* the connection ends with this response */
  const char *framing; /* of a body that is still to come: "length", "chunked" or "close" */
  luaL_Buffer text;
} Draft;

/*
 * [-?, +?, m] Fills a draft from the arguments of `writeHead`. Only `must_close` is set before.
 * Gives a problem as `fields_walk` does.
 */
INTERNAL const char *format_response(lua_State *L, Draft *draft, Asked asked, DateCache *date);

#endif
