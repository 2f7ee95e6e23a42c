/*
 * Decoding. YAJL parses, and its callbacks build the value on Lua's stack: each container that is
 * open, and above an object the key that waits for its value.
 *
 * YAJL takes more than RFC 8259 allows: form feeds and vertical tabs as spaces, bad UTF-8, and an
 * unfinished token after the value. It also misreads lone surrogates. Those are checked here.
 */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_parse.h>

#include "json.h"

#define ESCAPE_SIZE (sizeof "\\uD800" - 1)
#define IN_OBJECT (-1)

/* The arguments of `decode`. */
enum { TEXT = 1, NULL_VALUE };

typedef struct Container {
  lua_Integer count; /* of an array's items, or else IN_OBJECT */
  bool has_nil;      /* for an object: that a member is marked for removal */
} Container;

typedef struct Decoder {
  lua_State *L;
  yajl_handle parser;
  size_t accepted;     /* where the last token that reached a callback ends */
  const char *refusal; /* why a callback has stopped the parser */
  bool has_value;
  int depth;
  Container *open; /* by depth */
} Decoder;

static int accept(Decoder *decoder) {
  decoder->accepted = yajl_get_bytes_consumed(decoder->parser);
  return true;
}

/* [-1, +0, m] Puts the value on top into its container. The outermost value stays on the stack. */
static int store(Decoder *decoder) {
  Container *container = &decoder->open[decoder->depth];
  if (decoder->depth == 0)
    decoder->has_value = true;
  else if (container->count == IN_OBJECT)
    lua_rawset(decoder->L, -3);
  else
    lua_rawseti(decoder->L, -2, ++container->count);
  return accept(decoder);
}

/*
 * [-0, +1, -] A nil for a key that has come before is stored as a mark, which the object's end
 * removes. A text that added and removed keys in turn could have Lua rebuild the table for each.
 */
static void push_nil_member(lua_State *L, Container *object) {
  lua_pushvalue(L, -1);
  if (lua_rawget(L, -3) == LUA_TNIL) return;
  lua_pop(L, 1);
  lua_pushlightuserdata(L, NULL);
  object->has_nil = true;
}

/* [-0, +0, -] */
static void remove_marked_members(lua_State *L) {
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
    if (!lua_islightuserdata(L, -1)) continue;
    lua_pushvalue(L, -2);
    lua_pushnil(L);
    lua_rawset(L, -5);
  }
}

static int on_null(void *data) {
  Decoder *decoder = data;
  Container *container = &decoder->open[decoder->depth];
  bool is_nil = lua_isnil(decoder->L, NULL_VALUE);
  if (is_nil && container->count == IN_OBJECT) {
    push_nil_member(decoder->L, container);
  } else {
    lua_pushvalue(decoder->L, NULL_VALUE);
    container->has_nil |= is_nil;
  }
  return store(decoder);
}

static int on_boolean(void *data, int value) {
  lua_pushboolean(((Decoder *)data)->L, value);
  return store(data);
}

/* JSON has no leading zeros, so of two integers with one sign the longer is the further from 0. */
static bool is_large_integer(const char *text, size_t size) {
  static const char MOST[] = "9223372036854775807";
  static const char LEAST[] = "-9223372036854775808";
  if (size < sizeof MOST - 1) return false;
  for (size_t at = 1; at < size; at++) {
    if (text[at] < '0' || text[at] > '9') return false;
  }
  const char *limit = *text == '-' ? LEAST : MOST;
  return size == strlen(limit) ? memcmp(text, limit, size) > 0 : size > strlen(limit);
}

/* Lua's own conversion makes a float only of a number that has a fraction or an exponent. */
static int on_number(void *data, const char *text, size_t size) {
  Decoder *decoder = data;
  lua_State *L = decoder->L;
  if (is_large_integer(text, size)) {
    lua_pushlstring(L, text, size);
    integer_intern(L);
    return store(decoder);
  }
  char copy[NUMBER_TEXT_SIZE] = {0};
  bool is_long = size >= sizeof copy;
  if (!lua_stringtonumber(L, is_long ? lua_pushlstring(L, text, size) : memcpy(copy, text, size))) {
    decoder->refusal = "the number is too long";
    return false;
  }
  if (is_long) lua_remove(L, -2);
  return store(decoder);
}

static int on_key(void *data, const unsigned char *text, size_t size) {
  lua_pushlstring(((Decoder *)data)->L, (const char *)text, size);
  return accept(data);
}

static int on_string(void *data, const unsigned char *text, size_t size) {
  on_key(data, text, size);
  return store(data);
}

static int open_container(Decoder *decoder, int metatable, lua_Integer count) {
  if (decoder->depth == MAX_DEPTH) {
    decoder->refusal = "it is nested deeper than 1000 levels";
    return false;
  }
  if (!lua_checkstack(decoder->L, LUA_MINSTACK)) raise_no_memory(decoder->L);
  lua_newtable(decoder->L);
  lua_pushvalue(decoder->L, metatable);
  lua_setmetatable(decoder->L, -2);
  decoder->open[++decoder->depth] = (Container){.count = count};
  return accept(decoder);
}

static int on_object(void *data) {
  return open_container(data, OBJECT_METATABLE, IN_OBJECT);
}

static int on_array(void *data) {
  return open_container(data, ARRAY_METATABLE, 0);
}

static int on_end(void *data) {
  Decoder *decoder = data;
  const Container *container = &decoder->open[decoder->depth--];
  if (container->has_nil && container->count == IN_OBJECT) {
    remove_marked_members(decoder->L);
  } else if (container->has_nil) {
    lua_pushinteger(decoder->L, container->count);
    lua_setfield(decoder->L, -2, "n");
  }
  return store(decoder);
}

/* The code unit of the `\u` escape at this place, or else 0. The text ends in a NUL. */
static long escaped_unit(const unsigned char *text) {
  char digits[5] = {0};
  if (text[0] != '\\' || text[1] != 'u') return 0;
  for (int i = 0; i < 4; i++) {
    if (!isxdigit(text[2 + i])) return 0;
    digits[i] = (char)text[2 + i];
  }
  return strtol(digits, NULL, 16);
}

/* The text, which is copied only if it needs mending. */
typedef struct Input {
  const unsigned char *bytes;
  unsigned char *copy;
  size_t size;
  size_t start; /* after any byte order mark */
} Input;

/* [-0, +(0|1), m] Makes U+FFFD of a lone surrogate. Returns how many bytes can be passed over. */
static size_t check_escape(lua_State *L, Input *input, size_t at) {
  long half = escaped_unit(input->bytes + at) & 0xFC00;
  if (half != 0xD800 && half != 0xDC00) return input->bytes[at + 1] == '\\' ? 2 : 1;
  if (half == 0xD800 && (escaped_unit(input->bytes + at + ESCAPE_SIZE) & 0xFC00) == 0xDC00) {
    return 2 * ESCAPE_SIZE;
  }
  if (input->copy == NULL) {
    input->copy = memcpy(lua_newuserdatauv(L, input->size + 1, 0), input->bytes, input->size + 1);
    input->bytes = input->copy;
  }
  memcpy(input->copy + at, "\\uFFFD", ESCAPE_SIZE); // NOLINT(bugprone-not-null-terminated-result)
  return ESCAPE_SIZE;
}

/* [-0, +(0|1), m] Returns the offset of the first byte that YAJL would wrongly take, or the size.
 */
static size_t screen(lua_State *L, Input *input) {
  size_t at = 0;
  while (at < input->size) {
    unsigned char byte = input->bytes[at];
    if (byte > '\f' && byte < 0x80 && byte != '\\') {
      at++;
      continue;
    }
    size_t length = byte >= 0x80   ? utf8_sequence_length(input->bytes + at, input->size - at)
                    : byte == '\\' ? check_escape(L, input, at)
                                   : byte != '\f' && byte != '\v';
    if (length == 0) break;
    at += length;
  }
  return at;
}

static size_t skip_spaces(const Input *input, size_t at) {
  return at + strspn((const char *)input->bytes + at, " \t\r\n");
}

/* [-0, +0, v] */
static int refuse_text(lua_State *L, const char *problem, size_t offset) {
  lua_pushvalue(L, RAISE);
  lua_pushstring(L, problem);
  lua_pushvalue(L, TEXT);
  lua_pushinteger(L, (lua_Integer)offset + 1);
  lua_call(L, 3, 0);
  return 0;
}

/* A token that is out of place comes after the last good one, and after any separator that was too.
 */
static size_t find_misplaced_token(const Decoder *decoder, const Input *input, size_t consumed) {
  size_t at = skip_spaces(input, input->start + decoder->accepted);
  bool is_separator = input->bytes[at] == ',' || input->bytes[at] == ':';
  return is_separator && at + 1 < consumed ? skip_spaces(input, at + 1) : at;
}

/* [-0, +0, v] Inside a token YAJL stops before the bad byte, but it consumes one that begins none.
 */
static int refuse_as_parser_did(const Decoder *decoder, const Input *input) {
  char stage[16] = "";
  char problem[160] = "";
  const unsigned char *message = yajl_get_error(decoder->parser, false, NULL, 0);
  (void)sscanf((const char *)message, "%15s%*[^:]: %159[^.\n]", stage, problem);
  size_t at = input->start + yajl_get_bytes_consumed(decoder->parser);
  if (strcmp(stage, "lexical") != 0)
    at = find_misplaced_token(decoder, input, at);
  else if (strcmp(problem, "invalid char in json text") == 0)
    at--;
  return refuse_text(decoder->L, decoder->refusal != NULL ? decoder->refusal : problem, at);
}

/* [-0, +1, -] The parser is never freed, since its memory goes by itself. */
static yajl_handle new_parser(Decoder *decoder, ParserMemory *memory) {
  static const yajl_callbacks CALLBACKS = {on_null,   on_boolean, NULL,      NULL,
                                           on_number, on_string,  on_object, on_key,
                                           on_end,    on_array,   on_end};
  lua_pushnil(decoder->L);
  memory->L = decoder->L;
  memory->large_blocks = lua_gettop(decoder->L);
  memory->used = 0;
  yajl_alloc_funcs functions = {parser_allocate, parser_reallocate, parser_free, memory};
  yajl_handle parser = yajl_alloc(&CALLBACKS, &functions, decoder);
  yajl_config(parser, yajl_dont_validate_strings, 1);
  yajl_config(parser, yajl_allow_trailing_garbage, 1);
  return parser;
}

/* [-0, +0, v] For a text that the parser has taken up to `limit`, where the screening stopped. */
static void check_end(Decoder *decoder, const Input *input, size_t limit) {
  lua_State *L = decoder->L;
  size_t next = skip_spaces(input, input->start + decoder->accepted);
  if (decoder->has_value && next < limit) refuse_text(L, "more follows the value", next);
  if (limit < input->size)
    refuse_text(L, input->bytes[limit] < 0x80 ? "a control character" : "invalid UTF-8", limit);
  /* A number that ends the text is known to be whole only now. */
  if (!decoder->has_value) yajl_complete_parse(decoder->parser);
  if (!decoder->has_value)
    refuse_text(L, decoder->refusal != NULL ? decoder->refusal : "it ends too early", limit);
}

int json_decode(lua_State *L) {
  Input input = {0};
  Container open[MAX_DEPTH + 1];
  ParserMemory memory;
  Decoder decoder = {.L = L, .open = open};
  open[0] = (Container){0};
  input.bytes = (const unsigned char *)luaL_checklstring(L, TEXT, &input.size);
  input.start = strncmp((const char *)input.bytes, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
  lua_settop(L, NULL_VALUE);
  size_t limit = screen(L, &input);
  decoder.parser = new_parser(&decoder, &memory);
  if (yajl_parse(decoder.parser, input.bytes + input.start, limit - input.start) != yajl_status_ok)
    return refuse_as_parser_did(&decoder, &input);
  check_end(&decoder, &input, limit);
  return 1;
}
