#include "output.h"

#include <math.h>
#include <stdio.h>

void output_begin(lua_State *L, Output *out) {
  lua_pushnil(L);
  out->L = L;
  out->memory = lua_gettop(L);
  out->bytes = out->first_bytes;
  out->size = 0;
  out->capacity = sizeof out->first_bytes;
}

void output_grow(Output *out, size_t more) {
  size_t capacity = 2 * (out->size + more);
  out->bytes = memcpy(lua_newuserdatauv(out->L, capacity, 0), out->bytes, out->size);
  out->capacity = capacity;
  lua_replace(out->L, out->memory);
}

void refuse_value(lua_State *L, const Step *step, const char *problem) {
  lua_pushvalue(L, RAISE);
  lua_pushstring(L, problem);
  lua_newtable(L);
  for (; step != NULL; step = step->outer) {
    if (step->key != 0)
      lua_pushvalue(L, step->key);
    else
      lua_pushinteger(L, step->index);
    lua_rawseti(L, -2, step->depth);
  }
  lua_call(L, 2, 0);
}

static void put_escape(Output *out, unsigned char byte) {
  static const char PLAIN[] = "\"\\\b\f\n\r\t";
  static const char LETTERS[] = "\"\\bfnrt";
  const char *found = memchr(PLAIN, byte, sizeof PLAIN - 1);
  char text[8] = "\\";
  if (found != NULL) text[1] = LETTERS[found - PLAIN];
  put(out, text, found != NULL ? 2 : (size_t)snprintf(text, sizeof text, "\\u%04x", byte));
}

void put_string(Output *out, const Step *step, int value) {
  size_t size = 0;
  const unsigned char *bytes = (const unsigned char *)lua_tolstring(out->L, value, &size);
  size_t copied = 0;
  PUT(out, "\"");
  for (size_t at = 0; at < size; at++) {
    if (bytes[at] >= 0x80) {
      size_t length = utf8_sequence_length(bytes + at, size - at);
      if (length == 0) refuse_value(out->L, step, "a string that is not valid UTF-8");
      at += length - 1;
    } else if (bytes[at] < ' ' || bytes[at] == '"' || bytes[at] == '\\') {
      put(out, bytes + copied, at - copied);
      put_escape(out, bytes[at]);
      copied = at + 1;
    }
  }
  put(out, bytes + copied, size - copied);
  PUT(out, "\"");
}

void put_number(Output *out, int value) {
  char text[NUMBER_TEXT_SIZE];
  if (lua_isinteger(out->L, value))
    put(out, text,
        (size_t)snprintf(text, sizeof text, LUA_INTEGER_FMT, lua_tointeger(out->L, value)));
  else if (isfinite(lua_tonumber(out->L, value)))
    put(out, text, format_float(lua_tonumber(out->L, value), text));
  else
    PUT(out, "null");
}
