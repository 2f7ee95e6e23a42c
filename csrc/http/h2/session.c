/* A session as a whole: its settings, its input and output, and its end. */
#include "session.h"

static void close_session(Session *session) {
  nghttp2_session_del(session->nghttp2);
  session->nghttp2 = NULL;
  free(session->kept_block);
  session->kept_block = NULL;
  buffer_clear(&session->output);
  while (session->streams != NULL && !session->is_telling) stream_free(session, session->streams);
}

/* Our callbacks fail only for lack of memory. */
void check_result(lua_State *L, Session *session, int result) {
  if (!nghttp2_is_fatal(result)) return;
  close_session(session);
  if (result == NGHTTP2_ERR_NOMEM || result == NGHTTP2_ERR_CALLBACK_FAILURE) raise_no_memory(L);
}

Stream *check_stream(lua_State *L, Session **session) {
  int top = lua_gettop(L);
  bool is_stream = lua_istable(L, 1) && lua_rawgeti(L, 1, 1) == LUA_TUSERDATA &&
                   lua_getmetatable(L, -1) && lua_rawequal(L, -1, lua_upvalueindex(1));
  luaL_argcheck(L, is_stream, 1, "it is no stream");
  *session = lua_touserdata(L, top + 1);
  lua_rawgeti(L, 1, 2);
  int32_t id = (int32_t)lua_tointeger(L, -1);
  lua_settop(L, top);
  return find_stream(*session, id);
}

/* Debian has added these to its 1.52, so the version does not tell whether they exist. */
/* NOLINTBEGIN(readability-redundant-declaration) */
__attribute__((weak)) void
nghttp2_option_set_stream_reset_rate_limit(nghttp2_option *option, uint64_t burst, uint64_t rate);
__attribute__((weak)) void nghttp2_option_set_max_continuations(nghttp2_option *option, size_t val);
/* NOLINTEND(readability-redundant-declaration) */

/*
 * nghttp2's own limits on resets and CONTINUATIONs, if it has them, know nothing of progress or of
 * `maxHeaderBytes`. So the allowance takes their place.
 */
static void set_options(nghttp2_option *options) {
  nghttp2_option_set_no_auto_window_update(options, true);
  nghttp2_option_set_max_send_header_block_length(options, INT32_MAX);
  if (nghttp2_option_set_stream_reset_rate_limit != NULL)
    nghttp2_option_set_stream_reset_rate_limit(options, INT32_MAX, INT32_MAX);
  if (nghttp2_option_set_max_continuations != NULL)
    nghttp2_option_set_max_continuations(options, INT32_MAX);
}

static int open_session(Session *session) {
  nghttp2_session_callbacks *callbacks = NULL;
  nghttp2_option *options = NULL;
  nghttp2_session *opened = NULL;
  nghttp2_mem allocator = make_allocator(session);
  int result = NGHTTP2_ERR_NOMEM;
  if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0) {
    listen_for_closing(callbacks);
    listen_for_requests(callbacks);
    listen_for_sending(callbacks);
    set_options(options);
    result = nghttp2_session_server_new3(&opened, callbacks, session, options, &allocator);
  }
  nghttp2_option_del(options);
  nghttp2_session_callbacks_del(callbacks);
  if (result == 0) session->nghttp2 = opened;
  return result;
}

/*
 * With the old priorities off, nghttp2 keeps no tree for a client to fill or to shuffle. The
 * streams' own windows bound memory, so the connection's need only stay out of their way.
 */
static int submit_settings(Session *session, uint32_t max_streams) {
  const nghttp2_settings_entry settings[] = {{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, max_streams},
                                             {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1}};
  int result = nghttp2_submit_settings(session->nghttp2, NGHTTP2_FLAG_NONE, settings,
                                       sizeof settings / sizeof *settings);
  if (result != 0) return result;
  return nghttp2_session_set_local_window_size(session->nghttp2, NGHTTP2_FLAG_NONE, 0,
                                               NGHTTP2_MAX_WINDOW_SIZE);
}

static int session_new(lua_State *L) {
  enum { MAX_STREAMS = 1, MAX_HEAD, MAX_BODY, IS_WATCHED };
  uint64_t limit = check_limit(L, MAX_STREAMS);
  uint32_t max_streams = limit < INT32_MAX ? (uint32_t)limit : INT32_MAX;
  bool is_watched = lua_toboolean(L, IS_WATCHED);
  Session *session = lua_newuserdatauv(L, sizeof *session, 0);
  *session = (Session){.max_head_size = check_limit(L, MAX_HEAD),
                       .max_body_size = check_limit(L, MAX_BODY),
                       .is_watched = is_watched,
                       .allowance = allowance_new(max_streams)};
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_setmetatable(L, -2);
  check_result(L, session, open_session(session));
  check_result(L, session, submit_settings(session, max_streams));
  return 1;
}

static int session_receive(lua_State *L) {
  Session *session = check_object(L);
  Span input = check_span(L, 2);
  if (session->nghttp2 == NULL || session->allowance.is_spent) return 0;
  ssize_t count = nghttp2_session_mem_recv(session->nghttp2, (const uint8_t *)input.at, input.size);
  check_result(L, session, count < 0 ? (int)count : 0);
  allowance_note_input(&session->allowance, input.size);
  lua_pushboolean(L, count >= 0 && !session->allowance.is_spent);
  return 1;
}

static int session_take_output(lua_State *L) {
  Session *session = check_object(L);
  Buffer *output = &session->output;
  if (!session->has_lost_batch) session->batch++;
  while (session->nghttp2 != NULL && output->size <= (size_t)(FRAMES_IN_A_WRITE - 1) * FRAME_SIZE) {
    const uint8_t *frame = NULL;
    ssize_t size = nghttp2_session_mem_send(session->nghttp2, &frame);
    if (size > 0 && buffer_add(output, (Span){(const char *)frame, (size_t)size})) continue;
    check_result(L, session, size > 0 ? NGHTTP2_ERR_NOMEM : (int)size);
    break;
  }
  size_t size = output->size;
  if (size == 0) return 0;
  output->size = 0;
  lua_pushlstring(L, output->bytes, size);
  buffer_clear(output);
  return 1;
}

static int session_lose_output(lua_State *L) {
  ((Session *)check_object(L))->has_lost_batch = true;
  return 0;
}

static int session_is_over(lua_State *L) {
  nghttp2_session *nghttp2 = ((Session *)check_object(L))->nghttp2;
  lua_pushboolean(L, nghttp2 == NULL || !(nghttp2_session_want_read(nghttp2) ||
                                          nghttp2_session_want_write(nghttp2)));
  return 1;
}

static int session_note_time(lua_State *L) {
  Session *session = check_object(L);
  allowance_note_time(&session->allowance, luaL_checkinteger(L, 2));
  return 0;
}

static int session_find_unfinished_head(lua_State *L) {
  const Session *session = check_object(L);
  if (session->unfinished_head < 0) return 0;
  lua_pushinteger(L, session->unfinished_head);
  return 1;
}

static int session_give_up_head(lua_State *L) {
  Session *session = check_object(L);
  Stream *stream = find_stream(session, session->unfinished_head);
  if (stream == NULL) return 0;
  stream->fault = 408;
  session->unfinished_head = -1;
  add_news(session, stream, NEWS_REQUEST);
  return 0;
}

static int session_warn(lua_State *L) {
  Session *session = check_object(L);
  if (session->nghttp2 == NULL) return 0;
  check_result(L, session, nghttp2_submit_shutdown_notice(session->nghttp2));
  return 0;
}

static int session_has_heard_warning(lua_State *L) {
  lua_pushboolean(L, ((Session *)check_object(L))->has_ping_returned);
  return 1;
}

static int session_go_away(lua_State *L) {
  Session *session = check_object(L);
  if (session->nghttp2 == NULL) return 0;
  uint32_t code = session->allowance.is_spent ? NGHTTP2_ENHANCE_YOUR_CALM : NGHTTP2_NO_ERROR;
  int32_t last_id = nghttp2_session_get_last_proc_stream_id(session->nghttp2);
  check_result(L, session,
               nghttp2_submit_goaway(session->nghttp2, NGHTTP2_FLAG_NONE, last_id, code, NULL, 0));
  return 0;
}

static int session_close(lua_State *L) {
  close_session(check_object(L));
  return 0;
}

static int session_collect(lua_State *L) {
  ((Session *)check_object(L))->is_telling = false;
  return session_close(L);
}

void add_functions(lua_State *L, const luaL_Reg *functions) {
  lua_pushvalue(L, -2);
  lua_pushvalue(L, -2);
  luaL_setfuncs(L, functions, 1);
  lua_pop(L, 1);
}

void define_session(lua_State *L) {
  static const luaL_Reg functions[] = {{"newSession", session_new},
                                       {"receive", session_receive},
                                       {"takeOutput", session_take_output},
                                       {"loseOutput", session_lose_output},
                                       {"isOver", session_is_over},
                                       {"noteTime", session_note_time},
                                       {"findUnfinishedHead", session_find_unfinished_head},
                                       {"giveUpHead", session_give_up_head},
                                       {"warn", session_warn},
                                       {"hasHeardWarning", session_has_heard_warning},
                                       {"goAway", session_go_away},
                                       {"close", session_close},
                                       {NULL, NULL}};
  add_functions(L, functions);
  lua_pushvalue(L, -1);
  lua_pushcclosure(L, session_collect, 1);
  lua_setfield(L, -2, "__gc");
}
