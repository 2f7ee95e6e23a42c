/*
 * Reading heads. Most arrive in one piece, and llhttp's spans then point into it. One that comes in
 * pieces is skimmed, so that a fault is found at once, and is read again when it is whole.
 */
#include "parser.h"

static const llhttp_settings_t READ_HEAD = {
    .on_url = note_target,
    .on_header_field = note_name,
    .on_header_value = note_value,
    .on_header_value_complete = note_header,
    .on_headers_complete = pause_llhttp,
};
static const llhttp_settings_t SKIM_HEAD = {.on_headers_complete = pause_llhttp};

void parser_reset(Parser *parser) {
  llhttp_reset(&parser->llhttp);
  parser->llhttp.settings = (void *)&READ_HEAD;
  parser->head = (Head){0};
  parser->last_byte = '\0';
  parser->body_size = parser->framing_size = 0;
}

static uint64_t check_limit(lua_State *L, int argument) {
  lua_Number limit = luaL_checknumber(L, argument);
  return limit < (lua_Number)LUA_MAXINTEGER ? (uint64_t)limit : (uint64_t)LUA_MAXINTEGER;
}

static int wire_new_parser(lua_State *L) {
  Parser made = {.max_head_size = check_limit(L, 1), .max_body_size = check_limit(L, 2)};
  llhttp_type_t type = lua_toboolean(L, 3) ? HTTP_RESPONSE : HTTP_REQUEST;
  Parser *parser = lua_newuserdatauv(L, sizeof *parser, 1);
  *parser = made;
  llhttp_init(&parser->llhttp, type, &READ_HEAD);
  parser->llhttp.data = parser;
  luaL_setmetatable(L, PARSER_TYPE);
  return 1;
}

/* [-0, +1, m] Usually the head is the whole input, and need not be copied. */
static Span push_whole_head(lua_State *L, Parser *parser, Span last_piece) {
  if (parser->pile.size == 0) {
    if (last_piece.size == lua_rawlen(L, 2))
      lua_pushvalue(L, 2);
    else
      lua_pushlstring(L, last_piece.at, last_piece.size);
    return last_piece;
  }
  pile_add(L, &parser->pile, last_piece);
  lua_pushlstring(L, parser->pile.bytes, parser->pile.size);
  pile_clear(L, &parser->pile);
  Span head = check_span(L, -1);
  parser_reset(parser);
  llhttp_execute(&parser->llhttp, head.at, head.size);
  return head;
}

/* Most targets are their own path, with nothing to cut off, to decode or to refuse. */
static bool is_plain_path(Span target) {
  for (size_t i = 0; i < target.size; i++) {
    char byte = target.at[i];
    if (byte == '?' || byte == '#' || byte == '%' || byte == '.' || byte == '\0') return false;
  }
  return target.at[0] == '/';
}

/* The offset and the head are on the stack. */
static int return_request(lua_State *L, Parser *parser, Span head) {
  llhttp_t *llhttp = &parser->llhttp;
  bool is_http_1_0 = llhttp->http_major == 1 && llhttp->http_minor == 0;
  bool keeps_alive = !parser->head.says_close && (!is_http_1_0 || parser->head.says_keep_alive);
  parser->asked = (Asked){llhttp->method == HTTP_HEAD, is_http_1_0, keeps_alive};
  int status = judge_request(parser, head);
  if (status != 0) return refuse(L, status);
  Span target = parser->head.target;
  lua_pushstring(L, llhttp_method_name(llhttp->method));
  lua_pushlstring(L, target.at, target.size);
  if (is_plain_path(target))
    lua_pushvalue(L, -1);
  else if (!push_safe_path(L, find_path(target)))
    return refuse(L, 400);
  if ((llhttp->flags & F_CHUNKED) == 0 && llhttp->content_length == 0) {
    parser_reset(parser);
    return 5;
  }
  lua_pushinteger(L, (lua_Integer)llhttp->content_length);
  lua_pushboolean(L, parser->head.expects_continue && !parser->asked.is_http_1_0);
  llhttp_resume(llhttp);
  return 7;
}

/* Some clients send a line break after a body, and RFC 9112 has a server ignore it. */
static Span skip_empty_lines(Span input) {
  while (input.size > 0 && (input.at[0] == '\r' || input.at[0] == '\n'))
    input = (Span){input.at + 1, input.size - 1};
  return input;
}

/* llhttp has one error for a version that it does not know, and for one that is malformed. */
static int judge_fault(const Parser *parser, llhttp_errno_t fault) {
  bool is_later = parser->llhttp.http_major > 1 || parser->llhttp.http_minor > 1;
  return fault == HPE_INVALID_VERSION && is_later ? 505 : 400;
}

static int read_head(lua_State *L, void *object, Span input) {
  Parser *parser = object;
  if (parser->pile.size == 0) input = skip_empty_lines(input);
  parser->asked = (Asked){0};
  uint64_t room = parser->max_head_size - parser->pile.size;
  bool is_cut = input.size >= room;
  if (is_cut) input.size = room;
  llhttp_errno_t result = llhttp_execute(&parser->llhttp, input.at, input.size);
  if (result != HPE_OK && result != HPE_PAUSED) return refuse(L, judge_fault(parser, result));
  input.size = count_taken(parser, result, input);
  if (!has_plain_lines(parser, input)) return refuse(L, 400);
  if (result == HPE_OK && is_cut) return refuse(L, 431);
  lua_pushinteger(L, input.at + input.size - lua_tostring(L, 2));
  if (result == HPE_OK) {
    pile_add(L, &parser->pile, input);
    if (parser->pile.size > 0) parser->llhttp.settings = (void *)&SKIM_HEAD;
    lua_pushboolean(L, parser->pile.size > 0);
    return 2;
  }
  Span head = push_whole_head(L, parser, input);
  if (parser->llhttp.type == HTTP_REQUEST) return return_request(L, parser, head);
  lua_pushinteger(L, parser->llhttp.status_code);
  parser_reset(parser);
  return 3;
}

static int wire_read_head(lua_State *L) {
  Parser *parser = check_object(L);
  return read_unless_cut_short(L, parser, &parser->is_reading, read_head);
}

static int wire_read_body(lua_State *L) {
  Parser *parser = check_object(L);
  return read_unless_cut_short(L, parser, &parser->is_reading, parser_read_body);
}

void define_parser(lua_State *L) {
  static const luaL_Reg functions[] = {{"newParser", wire_new_parser},
                                       {"readHead", wire_read_head},
                                       {"readBody", wire_read_body},
                                       {NULL, NULL}};
  luaL_newmetatable(L, PARSER_TYPE);
  luaL_setfuncs(L, functions, 1);
}
