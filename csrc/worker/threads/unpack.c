/* Bytes to values. Only `pack` makes those bytes, so they need no checking. */
#include <string.h>

#include "threads.h"

enum { BOX = 1, LOOK_UP, NUMBERED };

typedef struct Unpacker {
  lua_State *L;
  const char *at;
  bool has_repeats;
  lua_Integer count; /* of the tables and long strings so far, which are listed in NUMBERED */
} Unpacker;

static inline void take_bytes(Unpacker *unpacker, void *bytes, size_t size) {
  memcpy(bytes, unpacker->at, size);
  unpacker->at += size;
}

static inline lua_Integer take_integer(Unpacker *unpacker) {
  lua_Integer number = 0;
  take_bytes(unpacker, &number, sizeof number);
  return number;
}

static void take_string(Unpacker *unpacker, size_t size) {
  lua_pushlstring(unpacker->L, unpacker->at, size);
  unpacker->at += size;
}

/* [-0, +0, m] Lists the value on top, for any repeat of it. */
static void number_value(Unpacker *unpacker) {
  lua_State *L = unpacker->L;
  if (!unpacker->has_repeats) return;
  lua_pushvalue(L, -1);
  lua_rawseti(L, NUMBERED, ++unpacker->count);
}

static void take_value(Unpacker *unpacker);

static void take_table(Unpacker *unpacker, Tag tag) {
  lua_State *L = unpacker->L;
  int counts[2];
  take_bytes(unpacker, counts, sizeof counts);
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  lua_createtable(L, counts[0], counts[1]);
  number_value(unpacker);
  for (int index = 1; index <= counts[0]; index++) {
    take_value(unpacker);
    lua_rawseti(L, -2, index);
  }
  for (int pair = 0; pair < counts[1]; pair++) {
    take_value(unpacker);
    take_value(unpacker);
    lua_rawset(L, -3);
  }
  if (tag != TAG_ERROR) return;
  lua_pushvalue(L, ERROR_METATABLE);
  lua_setmetatable(L, -2);
}

/* [-1, +1, e] Replaces a `__restore` with what it names. NUMBERED remembers that for a repeat. */
static void look_up(const Unpacker *unpacker) {
  lua_State *L = unpacker->L;
  int name = lua_gettop(L);
  lua_pushvalue(L, name);
  if (!unpacker->has_repeats || lua_rawget(L, NUMBERED) == LUA_TNIL) {
    lua_pushvalue(L, LOOK_UP);
    lua_pushvalue(L, name);
    lua_call(L, 1, 1);
    lua_pushvalue(L, name);
    lua_pushvalue(L, -2);
    if (unpacker->has_repeats) lua_rawset(L, NUMBERED);
    lua_settop(L, name + 2);
  }
  lua_replace(L, name);
  lua_settop(L, name);
}

/* [-0, +1, e] A function makes the value from its contents, and anything else is the value. */
static void take_restored(Unpacker *unpacker) {
  lua_State *L = unpacker->L;
  lua_Integer number = *unpacker->at == TAG_TABLE ? unpacker->count + 1 : 0;
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  take_value(unpacker);
  take_value(unpacker);
  look_up(unpacker);
  lua_insert(L, -2);
  if (lua_isfunction(L, -2))
    lua_call(L, 1, 1);
  else
    lua_pop(L, 1);
  if (number == 0 || !unpacker->has_repeats) return;
  lua_pushvalue(L, -1);
  lua_rawseti(L, NUMBERED, number);
}

static void take_port(Unpacker *unpacker) {
  Channel *channel = NULL;
  take_bytes(unpacker, (void *)&channel, sizeof(Channel *));
  push_port(unpacker->L, channel);
}

static void take_value(Unpacker *unpacker) {
  lua_State *L = unpacker->L;
  lua_Number number = 0;
  Tag tag = (Tag)*unpacker->at++;
  switch (tag) {
  case TAG_NIL: lua_pushnil(L); break;
  case TAG_FALSE:
  case TAG_TRUE: lua_pushboolean(L, tag == TAG_TRUE); break;
  case TAG_INTEGER: lua_pushinteger(L, take_integer(unpacker)); break;
  case TAG_FLOAT:
    take_bytes(unpacker, &number, sizeof number);
    lua_pushnumber(L, number);
    break;
  case TAG_SHORT_STRING: take_string(unpacker, (unsigned char)*unpacker->at++); break;
  case TAG_LONG_STRING:
    take_string(unpacker, (size_t)take_integer(unpacker));
    number_value(unpacker);
    break;
  case TAG_REPEAT: lua_rawgeti(L, NUMBERED, take_integer(unpacker)); break;
  case TAG_RESTORED: take_restored(unpacker); break;
  case TAG_PORT: take_port(unpacker); break;
  default: take_table(unpacker, tag);
  }
}

int unpack_values(lua_State *L, const Message *message) {
  Unpacker unpacker = {.L = L, .at = message->bytes, .has_repeats = message->has_repeats};
  lua_settop(L, LOOK_UP);
  if (unpacker.has_repeats) lua_newtable(L);
  lua_settop(L, NUMBERED);
  while (unpacker.at < message->bytes + message->size) {
    luaL_checkstack(L, LUA_MINSTACK, "too many values");
    take_value(&unpacker);
  }
  return lua_gettop(L) - NUMBERED;
}

int threads_unpack(lua_State *L) {
  bool is_kept = lua_toboolean(L, LOOK_UP + 1);
  int count = unpack_values(L, *check_box(L, BOX));
  if (!is_kept) discard_box(L, BOX);
  return count;
}
