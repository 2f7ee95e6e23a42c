/*
 * What arrives of a request. nghttp2 itself resets a stream that breaks the rules of RFC 9113 for
 * messages. The rules here are those that HTTP/1.1 has too.
 */
#include <strings.h>

#include "session.h"

/* A header counts as the line that it would be in HTTP/1.1. */
#define LINE_OVERHEAD (sizeof ": \r\n" - 1)

static void refuse(Stream *stream, int status) {
  if (stream->fault == 0) stream->fault = status;
}

static int on_begin_frame(nghttp2_session *nghttp2, const nghttp2_frame_hd *frame, void *data) {
  (void)nghttp2;
  allowance_note_frame(&((Session *)data)->allowance, frame);
  return 0;
}

static int on_begin_headers(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *data) {
  if (frame->headers.cat != NGHTTP2_HCAT_REQUEST) return 0;
  Session *session = data;
  Stream *stream = stream_new(session, frame->hd.stream_id);
  if (stream == NULL) return NGHTTP2_ERR_CALLBACK_FAILURE;
  session->unfinished_head = stream->id;
  return nghttp2_session_set_stream_user_data(nghttp2, stream->id, stream);
}

static bool add_line(Stream *stream, Span name, Span value) {
  Buffer *head = &stream->head;
  return buffer_add(head, LITERAL("\n")) && buffer_add(head, name) &&
         buffer_add(head, LITERAL(":")) && buffer_add(head, value);
}

static bool add_marked_line(Stream *stream, Span name, Span value, Mark *mark) {
  if (!add_line(stream, name, value)) return false;
  *mark = (Mark){stream->head.size - value.size, value.size};
  return true;
}

/* A request that has both `:authority` and `host` must name one host. */
static bool add_host(Stream *stream, Span value) {
  Span known = read_mark(&stream->head, stream->authority);
  if (known.size == 0) return add_marked_line(stream, LITERAL("host"), value, &stream->authority);
  if (known.size != value.size || strncasecmp(known.at, value.at, value.size) != 0)
    refuse(stream, 400);
  return true;
}

/* nghttp2 has checked the names, their order and the length. Each value ends with a NUL. */
static bool add_header(Stream *stream, Span name, Span value) {
  if (is_word(name, ":method")) {
    stream->is_for_head = strcmp(value.at, "HEAD") == 0;
    if (strcmp(value.at, "CONNECT") == 0) refuse(stream, 501);
    return add_marked_line(stream, LITERAL(""), value, &stream->method);
  }
  if (is_word(name, ":path")) return add_marked_line(stream, LITERAL(""), value, &stream->target);
  if (is_word(name, ":authority") || is_word(name, "host")) return add_host(stream, value);
  if (is_word(name, "content-length")) stream->stated_length = strtoull(value.at, NULL, 10);
  if (is_word(name, "expect") && !read_expectations(value, &stream->expects_continue))
    refuse(stream, 417);
  return name.at[0] == ':' || add_line(stream, name, value);
}

/* A byte can stand for a header of 4 KiB, so those past the limit are paid for by their size. */
static int count_header(Session *session, Stream *stream, size_t size) {
  stream->head_size += size + LINE_OVERHEAD;
  if (stream->head_size > session->max_head_size) {
    refuse(stream, 431);
    allowance_spend(&session->allowance, (int64_t)(size + LINE_OVERHEAD));
  }
  return session->allowance.is_spent ? NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE : 0;
}

static int on_header(nghttp2_session *nghttp2, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *data) {
  (void)nghttp2, (void)flags;
  Stream *stream = find_stream(data, frame->hd.stream_id);
  if (stream == NULL) return 0;
  int result = count_header(data, stream, name_size + value_size);
  if (result != 0 || stream->fault != 0 || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
    return result;
  bool is_added = add_header(stream, (Span){(const char *)name, name_size},
                             (Span){(const char *)value, value_size});
  return is_added ? 0 : NGHTTP2_ERR_CALLBACK_FAILURE;
}

/* Left to itself, nghttp2 would drop a header with a bad byte, and pass the request. */
static int on_invalid_header(nghttp2_session *nghttp2, const nghttp2_frame *frame,
                             const uint8_t *name, size_t name_size, const uint8_t *value,
                             size_t value_size, uint8_t flags, void *data) {
  (void)nghttp2, (void)name, (void)value, (void)flags;
  Stream *stream = find_stream(data, frame->hd.stream_id);
  if (stream == NULL) return 0;
  refuse(stream, 400);
  return count_header(data, stream, name_size + value_size);
}

/* nghttp2 lets bytes past ASCII through, and checks the rest only if the scheme is HTTP's. */
static bool has_good_target(const Stream *stream) {
  Span target = read_mark(&stream->head, stream->target);
  if (is_word(target, "*")) return is_word(read_mark(&stream->head, stream->method), "options");
  for (size_t i = 0; i < target.size; i++) {
    if ((unsigned char)target.at[i] > '~') return false;
  }
  return target.at[0] == '/';
}

static void end_head(Session *session, Stream *stream) {
  if (!has_good_target(stream) || !is_authority(read_mark(&stream->head, stream->authority)))
    refuse(stream, 400);
  if (stream->stated_length > session->max_body_size) refuse(stream, 413);
  stream->has_body = !stream->has_request_ended;
  stream->head_size = 0;
  session->unfinished_head = -1;
  if (!stream->is_known) add_news(session, stream, NEWS_REQUEST);
}

static int on_frame(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *data) {
  (void)nghttp2;
  Session *session = data;
  uint8_t type = frame->hd.type;
  if (type == NGHTTP2_SETTINGS && session->unfinished_head == 0) session->unfinished_head = -1;
  if (type == NGHTTP2_PING && (frame->hd.flags & NGHTTP2_FLAG_ACK) != 0)
    session->has_ping_returned = true;
  if (type == NGHTTP2_DATA && frame->hd.length > frame->data.padlen)
    allowance_note_progress(&session->allowance);
  if (type != NGHTTP2_HEADERS && type != NGHTTP2_DATA) return 0;
  Stream *stream = find_stream(session, frame->hd.stream_id);
  if (stream == NULL) return 0;
  stream->has_request_ended = (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
  if (type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST)
    end_head(session, stream);
  else if (stream->has_request_ended)
    add_news(session, stream, stream->fault != 0 ? NEWS_FAULT : NEWS_BODY);
  return 0;
}

/* The connection's window opens again at once, so a body that is not read holds up no other. */
static int on_data(nghttp2_session *nghttp2, uint8_t flags, int32_t id, const uint8_t *bytes,
                   size_t size, void *data) {
  (void)flags;
  Session *session = data;
  Stream *stream = find_stream(session, id);
  if (nghttp2_session_consume_connection(nghttp2, size) != 0) return NGHTTP2_ERR_CALLBACK_FAILURE;
  if (stream == NULL || stream->fault != 0) return 0;
  stream->body_size += size;
  if (stream->body_size > session->max_body_size)
    refuse(stream, 413);
  else if (!buffer_add(&stream->input, (Span){(const char *)bytes, size}))
    return NGHTTP2_ERR_CALLBACK_FAILURE;
  add_news(session, stream, stream->fault != 0 ? NEWS_FAULT : NEWS_BODY);
  return 0;
}

void listen_for_requests(nghttp2_session_callbacks *callbacks) {
  nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, on_begin_frame);
  nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
  nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
  nghttp2_session_callbacks_set_on_invalid_header_callback(callbacks, on_invalid_header);
  nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
}

static int stream_open_window(lua_State *L) {
  Session *session = NULL;
  size_t taken_size = (size_t)luaL_checkinteger(L, 2);
  const Stream *stream = check_stream(L, &session);
  if (stream == NULL || stream->has_request_ended) return 0;
  check_result(L, session,
               nghttp2_session_set_local_window_size(session->nghttp2, NGHTTP2_FLAG_NONE,
                                                     stream->id, READING_WINDOW_SIZE));
  check_result(L, session,
               nghttp2_session_consume_stream(session->nghttp2, stream->id, taken_size));
  return 0;
}

/* A later reset may cross as much as the system's buffers hold. */
static int stream_open_window_fully(lua_State *L) {
  enum { MAX_CROSSING_SIZE = 32 * 1024 * 1024 };
  Session *session = NULL;
  const Stream *stream = check_stream(L, &session);
  if (stream == NULL || stream->has_request_ended) return 0;
  session->allowance.invited += MAX_CROSSING_SIZE;
  check_result(L, session,
               nghttp2_session_set_local_window_size(session->nghttp2, NGHTTP2_FLAG_NONE,
                                                     stream->id, NGHTTP2_MAX_WINDOW_SIZE));
  return 0;
}

void define_requests(lua_State *L) {
  static const luaL_Reg functions[] = {{"openWindow", stream_open_window},
                                       {"openWindowFully", stream_open_window_fully},
                                       {NULL, NULL}};
  add_functions(L, functions);
}
