/*
 * One connection's session of nghttp2. Its callbacks never touch Lua, so no error can unwind
 * through the library. They leave news on a Stream, which Lua then takes as events.
 */
#ifndef MICROTASK_SESSION_H
#define MICROTASK_SESSION_H

#include <stdlib.h>

#include "../message/response.h"
#include "allowance.h"

#if NGHTTP2_VERSION_NUM < 0x013400
#error "HTTP/2 needs nghttp2 1.52 or later"
#endif

enum {
  FRAME_HEADER_SIZE = 9,
  /* A frame of this size, with its header, fills one record of TLS. */
  FRAME_SIZE = 16 * 1024,
  FRAMES_IN_A_WRITE = 4,
  /* A stream's window, once its body is being read. Until then it is the protocol's 64 KiB. */
  READING_WINDOW_SIZE = 256 * 1024,
};

typedef struct Buffer {
  char *bytes;
  size_t size, capacity;
} Buffer;

/* A part of a buffer, which stays right when that grows. */
typedef struct Mark {
  size_t offset, size;
} Mark;

/* What Lua has yet to hear of a stream, in the order in which it does. */
enum {
  NEWS_REQUEST = 1,
  NEWS_FAULT = 2,
  NEWS_BODY = 4,
  NEWS_ROOM = 8,
  NEWS_ANSWERED = 16,
  NEWS_UNHEARD = 32,
  NEWS_CLOSED = 64
};

/* What has gone into the session's output of a response. */
typedef struct Sent {
  int status;       /* or 0 */
  lua_Integer size; /* of the body */
  bool is_whole;
} Sent;

typedef struct Stream Stream;
struct Stream {
  int32_t id;
  Stream *previous, *next, *next_with_news;
  unsigned news;
  bool is_listed, is_known; /* among those with news; to Lua */
  bool is_reported;         /* as "unheard" */

  Buffer head; /* lines for `headers.parse`, which skips the nameless method and target */
  Mark method, target, authority;
  uint64_t head_size, stated_length, body_size;
  int fault; /* the status that refuses the request */
  Buffer input;
  bool is_for_head, has_body, expects_continue, has_request_ended;

  Buffer held_head; /* of the response, until it is submitted */
  Buffer output;
  size_t output_offset;
  Sent sent;
  Sent sent_earlier; /* before the batch of output that last had a part of it */
  uint64_t batch;
  bool wants_room, is_ending;
  uint32_t close_code;
};

typedef struct Session {
  nghttp2_session *nghttp2; /* NULL once it is closed */
  uint64_t max_head_size, max_body_size;
  Stream *streams, *first_with_news, *last_with_news;
  Allowance allowance;
  Buffer output;
  uint64_t batch; /* counts the times that output has been taken, until some is lost */
  DateCache date;
  lua_Integer sent_size;   /* of all the bodies */
  int32_t unfinished_head; /* its stream; 0 for the preface, and -1 for none */
  void *kept_block;        /* memory.c tells why */
  bool has_failed_to_grow, has_ping_returned, has_lost_batch;
  bool is_watched; /* Lua hears what became of every request */
  bool is_telling; /* a finalizer that closes the session must leave the streams alone */
} Session;

/* Tells whether there was memory for it. */
static inline bool buffer_add(Buffer *buffer, Span piece) {
  if (piece.size == 0) return true;
  if (buffer->capacity - buffer->size < piece.size) {
    size_t capacity = 2 * buffer->size + piece.size + 200;
    char *bytes = realloc(buffer->bytes, capacity);
    if (bytes == NULL) return false;
    buffer->bytes = bytes;
    buffer->capacity = capacity;
  }
  memcpy(buffer->bytes + buffer->size, piece.at, piece.size);
  buffer->size += piece.size;
  return true;
}

static inline void buffer_clear(Buffer *buffer) {
  free(buffer->bytes);
  *buffer = (Buffer){0};
}

static inline Span read_mark(const Buffer *buffer, Mark mark) {
  return mark.size == 0 ? LITERAL("") : (Span){buffer->bytes + mark.offset, mark.size};
}

/* Gives NULL if it has closed. */
static inline Stream *find_stream(const Session *session, int32_t id) {
  return session->nghttp2 ? nghttp2_session_get_stream_user_data(session->nghttp2, id) : NULL;
}

/* [-0, +0, v] The same for the first argument, which is a table of a session and a stream's id. */
INTERNAL Stream *check_stream(lua_State *L, Session **session);

/* [-0, +0, v] For a result of nghttp2's. One that is fatal closes the session. */
INTERNAL void check_result(lua_State *L, Session *session, int result);

INTERNAL nghttp2_mem make_allocator(Session *session);

/* Gives NULL if there is no memory. */
INTERNAL Stream *stream_new(Session *session, int32_t id);
INTERNAL void stream_free(Session *session, Stream *stream);
INTERNAL void add_news(Session *session, Stream *stream, unsigned news);

INTERNAL void listen_for_closing(nghttp2_session_callbacks *callbacks);
INTERNAL void listen_for_requests(nghttp2_session_callbacks *callbacks);
INTERNAL void listen_for_sending(nghttp2_session_callbacks *callbacks);

/* For these, the module and then the sessions' metatable are on top. */
INTERNAL void add_functions(lua_State *L, const luaL_Reg *functions);
INTERNAL void define_events(lua_State *L);
INTERNAL void define_requests(lua_State *L);
INTERNAL void define_responses(lua_State *L);
INTERNAL void define_session(lua_State *L);

#endif
