#include <string.h>

#include "json.h"

/* The second byte's range rules out overlong forms, surrogates and all past U+10FFFF. */
size_t utf8_sequence_length(const unsigned char *bytes, size_t left) {
  unsigned char first = bytes[0];
  size_t length = first < 0xE0 ? 2 : first < 0xF0 ? 3 : 4;
  if (first < 0xC2 || first > 0xF4 || left < length) return 0;
  unsigned char least = first == 0xE0 ? 0xA0 : first == 0xF0 ? 0x90 : 0x80;
  unsigned char most = first == 0xED ? 0x9F : first == 0xF4 ? 0x8F : 0xBF;
  if (bytes[1] < least || bytes[1] > most) return 0;
  for (size_t i = 2; i < length; i++) {
    if ((bytes[i] & 0xC0) != 0x80) return 0;
  }
  return length;
}

/* A coroutine that dies of an error closes nothing, so the collector may have to release it. */
void *push_owned(lua_State *L, size_t size, const char *type, lua_CFunction release) {
  void *memory = memset(lua_newuserdatauv(L, size, 0), 0, size);
  if (luaL_newmetatable(L, type)) {
    luaL_setfuncs(L, (luaL_Reg[]){{"__close", release}, {"__gc", release}, {NULL, NULL}}, 0);
  }
  lua_setmetatable(L, -2);
  lua_toclose(L, -1);
  return memory;
}
