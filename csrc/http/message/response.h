/* What a response's headers are, and whether a body follows them, in any version of HTTP. */
#ifndef MICROTASK_RESPONSE_H
#define MICROTASK_RESPONSE_H

#include <time.h>

#include "../../io/message/fields.h"
#include "../wire.h"

/* The arguments of a carrier's `writeHead`, and then the slots that reading them takes. */
enum {
  RESPONSE_STATUS = 2,
  RESPONSE_HEADERS,
  RESPONSE_DEFAULT_TYPE,
  RESPONSE_BODY,
  RESPONSE_TOP = RESPONSE_BODY + FIELD_SLOTS
};

/* The date changes once a second, and formatting it costs more than the rest of a head. */
typedef struct DateCache {
  time_t second;
  char text[sizeof "Thu, 01 Jan 1970 00:00:00 GMT"];
} DateCache;

typedef struct Response Response;
struct Response {
  Fields fields; /* its `length` is the one that has been stated, if any */
  int status;
  Span body;       /* if it is a string */
  bool is_stream;  /* its pieces come later */
  bool has_body;   /* the status and the method allow one */
  bool says_close; /* by the handler's `connection` header */
  bool has_date, has_type, has_upgrade;
  /* The protocol's. It hears of each header but `connection` and `transfer-encoding`. */
  void (*put)(Response *response, Span name, Span value);
};

/* [-?, +?, v] Reads the arguments, and sets the stack's top to RESPONSE_TOP. */
INTERNAL void response_begin(lua_State *L, Response *response);

/* [-0, +0, m] Puts the handler's headers, and then ours. Gives a problem as `fields_walk` does. */
INTERNAL const char *response_put_headers(Response *response, bool is_for_head, DateCache *date);

#define MAX_COUNT_SIZE 20

/* Writes a number that is not negative at the end of the room. */
static inline Span format_count(char room[MAX_COUNT_SIZE], lua_Integer count) {
  size_t first = MAX_COUNT_SIZE;
  do {
    room[--first] = (char)('0' + count % 10);
    count /= 10;
  } while (count > 0);
  return (Span){room + first, MAX_COUNT_SIZE - first};
}

#endif
