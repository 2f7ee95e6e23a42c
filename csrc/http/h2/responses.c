/* What is sent of a response. A stream holds a little of its body, until nghttp2 asks for that. */
#include "session.h"

#define MAX_DATA_SIZE ((size_t)FRAME_SIZE - FRAME_HEADER_SIZE)
#define MAX_HELD_SIZE (FRAMES_IN_A_WRITE * MAX_DATA_SIZE)
#define USUAL_HEADER_COUNT 32

/* In its text each header is the two sizes, and then the name and the value. */
typedef struct Draft {
  Response response;
  luaL_Buffer text;
} Draft;

static void put_field(Draft *draft, Span name, Span value) {
  const size_t sizes[] = {name.size, value.size};
  char *end = luaL_prepbuffsize(&draft->text, sizeof sizes + name.size + value.size);
  memcpy(end, sizes, sizeof sizes);
  memcpy(end + sizeof sizes, name.at, name.size);
  memcpy(end + sizeof sizes + name.size, value.at, value.size);
  luaL_addsize(&draft->text, sizeof sizes + name.size + value.size);
}

/* Cuts the first header off a draft's text. nghttp2 puts its name in lower case. */
static nghttp2_nv take_field(Span *text) {
  size_t sizes[2];
  memcpy(sizes, text->at, sizeof sizes);
  uint8_t *name = (uint8_t *)text->at + sizeof sizes;
  *text = skip(*text, sizeof sizes + sizes[0] + sizes[1]);
  return (nghttp2_nv){name, name + sizes[0], sizes[0], sizes[1], NGHTTP2_NV_FLAG_NONE};
}

/* A client must refuse a response with one of these headers, or with space around a value. */
static void put_header(Response *response, Span name, Span value) {
  if (is_word(name, "keep-alive") || is_word(name, "proxy-connection") || is_word(name, "te") ||
      is_word(name, "upgrade"))
    return;
  put_field((Draft *)response, name, trim(value));
}

/* Comes before each change of what a stream has sent, which is undone if the batch is lost. */
static void join_batch(const Session *session, Stream *stream) {
  if (stream->batch == session->batch) return;
  stream->batch = session->batch;
  stream->sent_earlier = stream->sent;
}

static ssize_t give_data(nghttp2_session *nghttp2, int32_t id, uint8_t *room, size_t room_size,
                         uint32_t *flags, nghttp2_data_source *source, void *data) {
  (void)nghttp2, (void)id;
  Session *session = data;
  Stream *stream = source->ptr;
  size_t left = stream->output.size - stream->output_offset;
  if (left == 0 && !stream->is_ending) return NGHTTP2_ERR_DEFERRED;
  size_t size = left < room_size ? left : room_size;
  size = size < MAX_DATA_SIZE ? size : MAX_DATA_SIZE;
  if (size > 0) memcpy(room, stream->output.bytes + stream->output_offset, size);
  stream->output_offset += size;
  join_batch(session, stream);
  stream->sent.size += (lua_Integer)size;
  session->sent_size += (lua_Integer)size;
  if (size < left) return (ssize_t)size;
  buffer_clear(&stream->output);
  stream->output_offset = 0;
  if (stream->is_ending) *flags |= NGHTTP2_DATA_FLAG_EOF;
  if (stream->wants_room) add_news(session, stream, NEWS_ROOM);
  stream->wants_room = false;
  return (ssize_t)size;
}

/* The streams take turns, a frame each, whatever priorities the client has asked for. */
static int submit_with_body(Session *session, Stream *stream, const nghttp2_nv *fields,
                            size_t count) {
  static const nghttp2_extpri IN_TURN = {NGHTTP2_EXTPRI_DEFAULT_URGENCY, .inc = true};
  nghttp2_data_provider body = {.source.ptr = stream, .read_callback = give_data};
  int result =
      nghttp2_session_change_extpri_stream_priority(session->nghttp2, stream->id, &IN_TURN, true);
  if (result != 0) return result;
  return nghttp2_submit_response(session->nghttp2, stream->id, fields, count, &body);
}

static int submit_head(Session *session, Stream *stream, Span text) {
  size_t count = 0;
  for (Span rest = text; rest.size > 0; count++) take_field(&rest);
  nghttp2_nv usual[USUAL_HEADER_COUNT];
  nghttp2_nv *fields = count <= USUAL_HEADER_COUNT ? usual : malloc(count * sizeof *fields);
  if (fields == NULL) return NGHTTP2_ERR_NOMEM;
  for (size_t i = 0; i < count; i++) fields[i] = take_field(&text);
  int result = stream->is_ending && stream->output.size == 0
                   ? nghttp2_submit_response(session->nghttp2, stream->id, fields, count, NULL)
                   : submit_with_body(session, stream, fields, count);
  if (fields != usual) free(fields);
  buffer_clear(&stream->held_head);
  return result;
}

static int stream_write_head(lua_State *L) {
  Session *session = NULL;
  Stream *stream = check_stream(L, &session);
  if (stream == NULL) return 0;
  bool is_for_head = stream->is_for_head;
  Draft draft;
  Response *response = &draft.response;
  char room[MAX_COUNT_SIZE];
  response_begin(L, response);
  response->put = put_header;
  luaL_buffinit(L, &draft.text);
  put_field(&draft, LITERAL(":status"), format_count(room, response->status));
  const char *problem = response_put_headers(response, is_for_head, &session->date);
  if (problem != NULL) return push_problem(&response->fields, problem);

  /* A finalizer may have closed the session meanwhile. */
  if (session->nghttp2 == NULL) return 0;
  Span text = {draft.text.b, draft.text.n};
  if (!response->has_body || (!response->is_stream && response->body.size <= MAX_HELD_SIZE)) {
    if (response->has_body && !buffer_add(&stream->output, response->body)) raise_no_memory(L);
    stream->is_ending = true;
    check_result(L, session, submit_head(session, stream, text));
    return 0;
  }
  stream->held_head.size = 0;
  if (!buffer_add(&stream->held_head, text)) raise_no_memory(L);
  lua_pushliteral(L, "body");
  if (response->fields.length == NO_LENGTH) return 1;
  lua_pushinteger(L, response->fields.length);
  return 2;
}

/* [-0, +0, v] Has nghttp2 send the head, or go on with the body. */
static void send_held(lua_State *L, Session *session, Stream *stream) {
  Span head = {stream->held_head.bytes, stream->held_head.size};
  check_result(L, session,
               head.size > 0 ? submit_head(session, stream, head)
                             : nghttp2_session_resume_data(session->nghttp2, stream->id));
}

static int stream_write(lua_State *L) {
  Session *session = NULL;
  Span rest = check_input(L, 2);
  Stream *stream = check_stream(L, &session);
  Span taken = {rest.at, 0};
  if (stream != NULL) {
    size_t room = MAX_HELD_SIZE - stream->output.size;
    taken.size = rest.size < room ? rest.size : room;
    if (!buffer_add(&stream->output, taken)) raise_no_memory(L);
    stream->wants_room = taken.size < rest.size;
    send_held(L, session, stream);
  }
  lua_pushinteger(L, lua_tointeger(L, 3) + (lua_Integer)taken.size);
  return 1;
}

static int stream_finish(lua_State *L) {
  Session *session = NULL;
  Stream *stream = check_stream(L, &session);
  if (stream == NULL) return 0;
  stream->is_ending = true;
  send_held(L, session, stream);
  return 0;
}

static int stream_send_continue(lua_State *L) {
  static const nghttp2_nv STATUS = {(uint8_t *)":status", (uint8_t *)"100", sizeof ":status" - 1,
                                    sizeof "100" - 1, NGHTTP2_NV_FLAG_NONE};
  Session *session = NULL;
  const Stream *stream = check_stream(L, &session);
  if (stream == NULL) return 0;
  check_result(L, session,
               nghttp2_submit_headers(session->nghttp2, NGHTTP2_FLAG_NONE, stream->id, NULL,
                                      &STATUS, 1, NULL));
  return 0;
}

static int stream_reset(lua_State *L) {
  Session *session = NULL;
  uint32_t code = lua_toboolean(L, 2) ? NGHTTP2_INTERNAL_ERROR : NGHTTP2_CANCEL;
  const Stream *stream = check_stream(L, &session);
  if (stream == NULL) return 0;
  if (stream->sent.is_whole) code = NGHTTP2_NO_ERROR;
  check_result(L, session,
               nghttp2_submit_rst_stream(session->nghttp2, NGHTTP2_FLAG_NONE, stream->id, code));
  return 0;
}

/* A stream whose own window is open only waits for its turn, and so goes by the connection. */
static int stream_measure_progress(lua_State *L) {
  Session *session = NULL;
  const Stream *stream = check_stream(L, &session);
  if (stream == NULL || stream->sent.is_whole) return 0;
  if (stream->output.size == 0 && !stream->is_ending) return 0;
  bool is_open = nghttp2_session_get_stream_remote_window_size(session->nghttp2, stream->id) > 0;
  lua_pushinteger(L, is_open ? session->sent_size : stream->sent.size);
  lua_pushboolean(L, is_open);
  return 2;
}

/* Our first header is always the status. Gives 0 for that of "100 Continue". */
static int read_status(const nghttp2_headers *head) {
  const uint8_t *digits = head->nva[0].value;
  return digits[0] == '1' ? 0 : (digits[0] - '0') * 100 + (digits[1] - '0') * 10 + digits[2] - '0';
}

/* A ping overtakes other frames, so the one that is to follow a warning is submitted only now. */
static int on_frame_sent(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *data) {
  Session *session = data;
  allowance_note_sent(&session->allowance, &frame->hd);
  if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.last_stream_id == INT32_MAX)
    return nghttp2_submit_ping(nghttp2, NGHTTP2_FLAG_NONE, NULL);
  bool is_head = frame->hd.type == NGHTTP2_HEADERS;
  bool is_last = (is_head || frame->hd.type == NGHTTP2_DATA) &&
                 (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
  bool is_wanted = is_last || (is_head && session->is_watched);
  Stream *stream = is_wanted ? find_stream(session, frame->hd.stream_id) : NULL;
  if (stream == NULL) return 0;
  join_batch(session, stream);
  if (is_head) stream->sent.status = read_status(&frame->headers);
  if (!is_last) return 0;
  stream->sent.is_whole = true;
  if (!stream->has_request_ended) add_news(session, stream, NEWS_ANSWERED);
  return 0;
}

void listen_for_sending(nghttp2_session_callbacks *callbacks) {
  nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
}

void define_responses(lua_State *L) {
  static const luaL_Reg functions[] = {{"writeHead", stream_write_head},
                                       {"write", stream_write},
                                       {"finish", stream_finish},
                                       {"sendContinue", stream_send_continue},
                                       {"reset", stream_reset},
                                       {"measureProgress", stream_measure_progress},
                                       {NULL, NULL}};
  add_functions(L, functions);
}
