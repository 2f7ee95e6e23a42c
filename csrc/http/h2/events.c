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

static void clear_buffers(Stream *stream) {
  buffer_clear(&stream->head);
  buffer_clear(&stream->input);
  buffer_clear(&stream->held_head);
  buffer_clear(&stream->output);
}

void stream_free(Session *session, Stream *stream) {
  *(stream->previous != NULL ? &stream->previous->next : &session->streams) = stream->next;
  if (stream->next != NULL) stream->next->previous = stream->previous;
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

/* Closing overtakes all other news, so Lua never hears of a request that is reset at once. */
static int on_stream_close(nghttp2_session *nghttp2, int32_t id, uint32_t code, void *data) {
  (void)nghttp2, (void)code;
  Session *session = data;
  Stream *stream = find_stream(session, id);
  if (stream == NULL) return 0;
  if (session->unfinished_head == id) session->unfinished_head = -1;
  stream->news = 0;
  add_news(session, stream, NEWS_CLOSED);
  if (!session->is_telling) clear_buffers(stream);
  return 0;
}

void listen_for_closing(nghttp2_session_callbacks *callbacks) {
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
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
static const char *push_news(lua_State *L, Stream *stream) {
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
  return news == NEWS_ROOM ? "room" : "answered";
}

static int session_take_event(lua_State *L) {
  enum { NAME = 1 };
  Session *session = check_object(L);
  lua_settop(L, NAME);
  for (Stream *stream; session->nghttp2 != NULL && (stream = session->first_with_news) != NULL;) {
    if (stream->news != 0 && stream->news != NEWS_CLOSED) {
      lua_pushinteger(L, stream->id);
      session->is_telling = true;
      lua_pushstring(L, push_news(L, stream));
      session->is_telling = false;
      lua_replace(L, NAME);
      return session->nghttp2 != NULL ? lua_gettop(L) : 0;
    }
    session->first_with_news = stream->next_with_news;
    stream->is_listed = false;
    if (stream->news == 0) continue;
    int32_t id = stream->id;
    bool is_known = stream->is_known;
    bool is_answered = stream->has_response_ended;
    stream_free(session, stream);
    if (!is_known) continue;
    lua_pushstring(L, is_answered ? "sent" : "reset");
    lua_pushinteger(L, id);
    return 2;
  }
  return 0;
}

void define_events(lua_State *L) {
  static const luaL_Reg functions[] = {{"takeEvent", session_take_event}, {NULL, NULL}};
  add_functions(L, functions);
}
