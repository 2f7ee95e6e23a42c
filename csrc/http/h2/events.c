/* The life of a Stream, and telling Lua its news. It is freed when Lua takes the last of that. */
#include "session.h"

Stream *stream_new(Session *session, int32_t id) {
  Stream *stream = malloc(sizeof *stream);
  if (stream == NULL) return NULL;
  *stream = (Stream){.id = id, .next = session->streams};
  if (stream->next != NULL) stream->next->previous = stream;
  session->streams = stream;
  return stream;
}

/* A client can reset many requests at once, and a few bytes can stand for a long head. */
static void keep_request_line(Stream *stream) {
  Buffer line = {0};
  Span method = read_mark(&stream->head, stream->method);
  Span target = read_mark(&stream->head, stream->target);
  bool is_kept = buffer_add(&line, method) && buffer_add(&line, target);
  buffer_clear(&stream->head);
  stream->head = line;
  stream->method = (Mark){0, is_kept ? method.size : 0};
  stream->target = (Mark){method.size, is_kept ? target.size : 0};
}

static void clear_buffers(Stream *stream) {
  buffer_clear(&stream->input);
  buffer_clear(&stream->held_head);
  buffer_clear(&stream->output);
}

void stream_free(Session *session, Stream *stream) {
  *(stream->previous != NULL ? &stream->previous->next : &session->streams) = stream->next;
  if (stream->next != NULL) stream->next->previous = stream->previous;
  buffer_clear(&stream->head);
  clear_buffers(stream);
  free(stream);
}

void add_news(Session *session, Stream *stream, unsigned news) {
  stream->news |= news;
  if (stream->is_listed) return;
  stream->is_listed = true;
  stream->next_with_news = NULL;
  if (session->first_with_news == NULL)
    session->first_with_news = stream;
  else
    session->last_with_news->next_with_news = stream;
  session->last_with_news = stream;
}

/* Closing overtakes all other news, so no handler begins for a request that is reset at once. */
static int on_stream_close(nghttp2_session *nghttp2, int32_t id, uint32_t code, void *data) {
  (void)nghttp2;
  Session *session = data;
  Stream *stream = find_stream(session, id);
  if (stream == NULL) return 0;
  if (session->unfinished_head == id) session->unfinished_head = -1;
  stream->news = 0;
  stream->close_code = code;
  bool is_unheard = session->is_watched && !stream->is_known;
  add_news(session, stream, is_unheard ? NEWS_UNHEARD | NEWS_CLOSED : NEWS_CLOSED);
  if (session->is_telling) return 0;
  if (is_unheard)
    keep_request_line(stream);
  else
    buffer_clear(&stream->head);
  clear_buffers(stream);
  return 0;
}

void listen_for_closing(nghttp2_session_callbacks *callbacks) {
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
}

/* [-0, +2, m] Each is empty if it is not known. */
static void push_request_line(lua_State *L, const Stream *stream) {
  Span method = read_mark(&stream->head, stream->method);
  Span target = read_mark(&stream->head, stream->target);
  lua_pushlstring(L, method.at, method.size);
  lua_pushlstring(L, target.at, target.size);
}

/* [-0, +3, -] */
static void push_sent(lua_State *L, const Session *session, const Stream *stream) {
  bool is_lost = session->has_lost_batch && stream->batch == session->batch;
  const Sent *sent = is_lost ? &stream->sent_earlier : &stream->sent;
  lua_pushinteger(L, sent->status);
  lua_pushinteger(L, sent->size);
  lua_pushboolean(L, sent->is_whole);
}

/* [-0, +?, m] Pushes a request's details, or else the status that refuses it. */
static void push_request(lua_State *L, Stream *stream) {
  int top = lua_gettop(L);
  if (stream->fault == 0 && !push_target_and_path(L, read_mark(&stream->head, stream->target)))
    stream->fault = 400;
  if (stream->fault != 0) {
    stream->news &= NEWS_CLOSED;
    lua_settop(L, top);
    lua_pushinteger(L, stream->fault);
    push_request_line(L, stream);
    return;
  }
  Span method = read_mark(&stream->head, stream->method);
  lua_pushlstring(L, method.at, method.size);
  lua_pushlstring(L, stream->head.bytes, stream->head.size);
  if (!stream->has_body) return;
  lua_pushinteger(L, (lua_Integer)stream->stated_length);
  lua_pushboolean(L, stream->expects_continue);
}

/* [-0, +?, m] Pushes the details of the stream's first piece of news, and gives its name. */
static const char *push_news(lua_State *L, const Session *session, Stream *stream) {
  unsigned news = stream->news & -stream->news;
  stream->news -= news;
  if (news == NEWS_REQUEST) {
    stream->is_known = true;
    push_request(L, stream);
    buffer_clear(&stream->head);
    return stream->fault == 0 ? "request" : "refusal";
  }
  if (news == NEWS_FAULT) {
    lua_pushinteger(L, stream->fault);
    return "fault";
  }
  if (news == NEWS_BODY) {
    lua_pushlstring(L, stream->input.bytes, stream->input.size);
    lua_pushboolean(L, stream->has_request_ended);
    buffer_clear(&stream->input);
    return "body";
  }
  if (news == NEWS_ROOM) return "room";
  if (news == NEWS_UNHEARD) {
    stream->is_reported = true;
    push_request_line(L, stream);
    return "unheard";
  }
  push_sent(L, session, stream);
  return "answered";
}

/* nghttp2 itself resets a request that is malformed. */
static const char *name_reset(const Stream *stream) {
  return stream->close_code == NGHTTP2_PROTOCOL_ERROR ? "malformed" : "reset";
}

/* [-0, +(2|5), m] Frees a stream that has closed, and pushes its last event. */
static int take_end(lua_State *L, Session *session, Stream *stream) {
  const char *name = stream->sent.is_whole ? "sent" : name_reset(stream);
  int count = session->is_watched ? 5 : 2;
  lua_pushinteger(L, stream->id);
  if (session->is_watched) push_sent(L, session, stream);
  stream_free(session, stream);
  lua_pushstring(L, name);
  lua_insert(L, -count);
  return count;
}

static int session_take_event(lua_State *L) {
  enum { NAME = 1 };
  Session *session = check_object(L);
  lua_settop(L, NAME);
  for (Stream *stream; session->nghttp2 != NULL && (stream = session->first_with_news) != NULL;) {
    if (stream->news != 0 && stream->news != NEWS_CLOSED) {
      lua_pushinteger(L, stream->id);
      session->is_telling = true;
      lua_pushstring(L, push_news(L, session, stream));
      session->is_telling = false;
      lua_replace(L, NAME);
      return session->nghttp2 != NULL ? lua_gettop(L) : 0;
    }
    session->first_with_news = stream->next_with_news;
    stream->is_listed = false;
    if (stream->news == 0) continue;
    if (stream->is_known) return take_end(L, session, stream);
    stream_free(session, stream);
  }
  return 0;
}

/* [-0, +(0|1), m] A head that has not all arrived is no request yet. */
static bool push_leftover(lua_State *L, const Session *session, const Stream *stream) {
  if (!stream->is_known && (stream->is_reported || stream->id == session->unfinished_head))
    return false;
  lua_createtable(L, 4, 0);
  int table = lua_gettop(L);
  lua_pushinteger(L, stream->id);
  if (stream->is_known)
    push_sent(L, session, stream);
  else
    push_request_line(L, stream);
  while (lua_gettop(L) > table) lua_rawseti(L, table, lua_gettop(L) - table);
  return true;
}

static int session_list_leftovers(lua_State *L) {
  Session *session = check_object(L);
  lua_Integer count = 0;
  lua_newtable(L);
  session->is_telling = true;
  for (const Stream *stream = session->streams; stream != NULL; stream = stream->next) {
    if (push_leftover(L, session, stream)) lua_rawseti(L, -2, ++count);
  }
  session->is_telling = false;
  return 1;
}

void define_events(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"takeEvent", session_take_event}, {"listLeftovers", session_list_leftovers}, {NULL, NULL}};
  add_functions(L, functions);
}
