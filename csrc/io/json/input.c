#include "input.h"

#define ESCAPE_SIZE (sizeof "\\uD800" - 1)

/* [-0, +0, v] */
static void refuse_text(const Input *in, const unsigned char *at, const char *problem) {
  lua_pushvalue(in->L, RAISE);
  lua_pushstring(in->L, problem);
  lua_pushvalue(in->L, TEXT);
  lua_pushinteger(in->L, (const char *)at - lua_tostring(in->L, TEXT) + 1);
  lua_call(in->L, 3, 0);
}

/* [-0, +0, v] */
static void check_byte(const Input *in, const unsigned char *at) {
  if (at == in->end) refuse_text(in, at, "it ends too early");
  if (*at == '\f' || *at == '\v') refuse_text(in, at, "a control character");
  if (*at >= 0x80 && utf8_sequence_length(at) == 0) refuse_text(in, at, "invalid UTF-8");
}

void refuse_byte(const Input *in, const unsigned char *at, const char *problem) {
  check_byte(in, at);
  refuse_text(in, at, problem);
}

static bool is_digit(unsigned char byte) {
  return byte >= '0' && byte <= '9';
}

/* [-0, +0, v] The code unit of the `\u` escape at this place. */
static inline unsigned read_unit(const Input *in, const unsigned char *escape) {
  unsigned unit = 0;
#pragma GCC unroll 4
  for (size_t i = 2; i < ESCAPE_SIZE; i++) {
    if (!is_digit(escape[i]) && (escape[i] | 0x20U) - 'a' >= 6)
      refuse_byte(in, escape + i, "invalid (non-hex) character occurs after '\\u' inside string");
    unit = unit * 16 + (escape[i] & 0xF) + 9 * (escape[i] >= 'A');
  }
  return unit;
}

static inline void put_utf8(Output *out, unsigned code) {
  unsigned char *at = (unsigned char *)reserve(out, 4);
  if (code >= 0x10000) *at++ = 0xF0 | code >> 18;
  if (code >= 0x800) *at++ = (code >= 0x10000 ? 0x80 : 0xE0) | (code >> 12 & 0x3F);
  if (code >= 0x80) *at++ = (code >= 0x800 ? 0x80 : 0xC0) | (code >> 6 & 0x3F);
  *at++ = code >= 0x80 ? 0x80 | (code & 0x3F) : code;
  out->size = (char *)at - out->bytes;
}

/* [-0, +0, e] Returns the escape's end. A lone surrogate becomes U+FFFD. */
static const unsigned char *read_escape(Input *in, const unsigned char *at) {
  static const char MEANINGS[256] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                     ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};
  if (MEANINGS[at[1]] != '\0') {
    put(&in->unescaped, &MEANINGS[at[1]], 1);
    return at + 2;
  }
  if (at[1] != 'u')
    refuse_byte(in, at + 1, "inside a string, '\\' occurs before a character which it may not");
  unsigned code = read_unit(in, at);
  at += ESCAPE_SIZE;
  unsigned next =
      (code & 0xFC00) == 0xD800 && at[0] == '\\' && at[1] == 'u' ? read_unit(in, at) : 0;
  if ((next & 0xFC00) == 0xDC00) {
    code = 0x10000 + ((code & 0x3FF) << 10) + (next & 0x3FF);
    at += ESCAPE_SIZE;
  }
  put_utf8(&in->unescaped, code >= 0xD800 && code <= 0xDFFF ? 0xFFFD : code);
  return at;
}

void read_string(Input *in) {
  const unsigned char *at = in->at + 1;
  const unsigned char *stop = skip_text(at, in->end);
  if (*stop == '"') {
    lua_pushlstring(in->L, (const char *)at, stop - at);
  } else {
    for (in->unescaped.size = 0;; stop = skip_text(at, in->end)) {
      put(&in->unescaped, at, stop - at);
      if (*stop != '\\') break;
      for (at = stop; *at == '\\';) at = read_escape(in, at);
    }
    if (*stop != '"') refuse_byte(in, stop, "invalid character inside string");
    lua_pushlstring(in->L, in->unescaped.bytes, in->unescaped.size);
  }
  in->at = stop + 1;
}

/* [-0, +0, v] Appends digits to a number, which becomes UINT64_MAX if it would have over 19. */
static inline int64_t read_digits(Input *in, uint64_t *number, const char *problem) {
  const unsigned char *start = in->at;
  const unsigned char *at = start;
  uint64_t sum = *number;
  for (; is_digit(*at); at++) sum = sum < 1000000000000000000 ? sum * 10 + (*at - '0') : UINT64_MAX;
  if (at == start) refuse_byte(in, at, problem);
  *number = sum;
  in->at = at;
  return at - start;
}

/* [-0, +0, v] */
static int64_t read_exponent(Input *in) {
  uint64_t size = 0;
  if (*in->at != 'e' && *in->at != 'E') return 0;
  unsigned char sign = *++in->at;
  in->at += sign == '-' || sign == '+';
  read_digits(in, &size, "malformed number, a digit is required after the exponent");
  return (sign == '-' ? -1 : 1) * (int64_t)(size < INT64_MAX / 2 ? size : INT64_MAX / 2);
}

/* [-0, +0, v] Adds to `digits` and `power`. Returns whether the number is an integer. */
static inline bool scan_number(Input *in, uint64_t *digits, int64_t *power) {
  in->at += *in->at == '-';
  if (*in->at == '0')
    in->at++;
  else
    read_digits(in, digits, "malformed number, a digit is required after the minus sign");
  const unsigned char *point = in->at;
  if (*point == '.') {
    in->at++;
    *power -=
        read_digits(in, digits, "malformed number, a digit is required after the decimal point");
  }
  *power += read_exponent(in);
  return in->at == point;
}

/* [-0, +1, e] Lua converts any float, unless it is long and the locale has a decimal comma. */
static void push_rare_number(const Input *in, const unsigned char *start, bool is_whole) {
  const char *text = lua_pushlstring(in->L, (const char *)start, in->at - start);
  if (is_whole) {
    integer_intern(in->L);
  } else if (lua_stringtonumber(in->L, text)) {
    lua_remove(in->L, -2);
  } else {
    if (in->at < in->end) check_byte(in, in->at);
    refuse_text(in, in->at < in->end ? start : in->end, "the number is too long");
  }
}

/* [-0, +1, e] */
static void read_number(Input *in) {
  const unsigned char *start = in->at;
  bool is_negative = *start == '-';
  uint64_t digits = 0;
  int64_t power = 0;
  double nearest = 0;
  bool is_whole = scan_number(in, &digits, &power);
  if (is_whole && digits <= (uint64_t)LUA_MAXINTEGER + is_negative)
    lua_pushinteger(in->L, (lua_Integer)(is_negative ? 0 - digits : digits));
  else if (!is_whole && digits != UINT64_MAX && find_nearest_float(in->L, digits, power, &nearest))
    lua_pushnumber(in->L, is_negative ? -nearest : nearest);
  else
    push_rare_number(in, start, is_whole);
}

/* [-0, +0, v] */
static void read_word(Input *in, const char *word) {
  const unsigned char *at = in->at;
  for (; *word != '\0'; word++, at++) {
    if (*at != (unsigned char)*word) refuse_byte(in, at, "invalid string in json text");
  }
  in->at = at;
}

static bool is_punctuation(unsigned char byte) {
  return byte != '\0' && strchr("[]{},:", byte) != NULL;
}

void read_scalar(Input *in) {
  unsigned char first = *in->at;
  if (first == '"') {
    read_string(in);
  } else if (first == '-' || is_digit(first)) {
    read_number(in);
  } else if (first == 't' || first == 'f') {
    read_word(in, first == 't' ? "true" : "false");
    lua_pushboolean(in->L, first == 't');
  } else if (first == 'n') {
    read_word(in, "null");
    lua_pushvalue(in->L, NULL_VALUE);
  } else {
    refuse_byte(in, in->at,
                is_punctuation(first) ? "unallowed token at this point in JSON text"
                : first == '/' ? "probable comment found in input text, comments are not enabled"
                               : "invalid char in json text");
  }
}

void refuse_token(Input *in, const char *problem) {
  const unsigned char *start = in->at;
  if (*start == '-' || is_digit(*start)) {
    scan_number(in, &(uint64_t){0}, &(int64_t){0});
    check_byte(in, in->at); /* Only the byte after a number shows that it has ended. */
  } else if (!is_punctuation(*start)) {
    read_scalar(in);
  }
  refuse_text(in, start, problem);
}
