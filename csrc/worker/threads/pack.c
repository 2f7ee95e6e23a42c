/* Values to bytes. A long string is copied once here and once by `unpack`, however often it occurs.
 */
#include <stdlib.h>
#include <string.h>

#include "threads.h"

#define MAX_DEPTH 1000
/* With its header, a message this small is one that glibc frees on another thread with no lock. */
#define FIRST_CAPACITY 56
#define MAX_SHORT_STRING 255

typedef struct Packer {
  lua_State *L;
  Message **box;
  Seen seen;
  int path; /* where the list is of the keys that lead to a problem, innermost first */
  const char *problem;
} Packer;

static void grow(Packer *packer, size_t more) {
  size_t capacity = (*packer->box)->size + more;
  capacity += capacity / 2;
  Message *grown = realloc(*packer->box, sizeof *grown + capacity);
  if (grown == NULL) {
    luaL_error(packer->L, "not enough memory");
    return;
  }
  grown->capacity = capacity;
  *packer->box = grown;
}

static inline void put_bytes(Packer *packer, const void *bytes, size_t size) {
  if ((*packer->box)->capacity - (*packer->box)->size < size) grow(packer, size);
  Message *message = *packer->box;
  memcpy(message->bytes + message->size, bytes, size);
  message->size += size;
}

static inline void put_byte(Packer *packer, size_t value) {
  put_bytes(packer, &(unsigned char){(unsigned char)value}, 1);
}

static inline void put_tagged(Packer *packer, Tag tag, lua_Integer number) {
  put_byte(packer, tag);
  put_bytes(packer, &number, sizeof number);
}

/* [-0, +0, m] Writes a reference if the value has come before, and otherwise gives it a number. */
static bool put_repeat(Packer *packer, const void *address) {
  lua_Integer number = seen_add(packer->L, &packer->seen, address);
  if (number == 0) return false;
  put_tagged(packer, TAG_REPEAT, number);
  (*packer->box)->has_repeats = true;
  return true;
}

static void put_string(Packer *packer, int value) {
  size_t size = 0;
  const char *bytes = lua_tolstring(packer->L, value, &size);
  if (size <= MAX_SHORT_STRING) {
    put_byte(packer, TAG_SHORT_STRING);
    put_byte(packer, size);
  } else if (put_repeat(packer, bytes)) {
    return;
  } else {
    put_tagged(packer, TAG_LONG_STRING, (lua_Integer)size);
  }
  put_bytes(packer, bytes, size);
}

static void put_number(Packer *packer, int value) {
  if (lua_isinteger(packer->L, value)) {
    put_tagged(packer, TAG_INTEGER, lua_tointeger(packer->L, value));
    return;
  }
  put_byte(packer, TAG_FLOAT);
  put_bytes(packer, &(lua_Number){lua_tonumber(packer->L, value)}, sizeof(lua_Number));
}

/* [-1, +0, m] Adds the key on top to the path of the problem, on the way out. */
static bool fail_at(Packer *packer) {
  lua_State *L = packer->L;
  if (lua_isnil(L, packer->path)) {
    lua_newtable(L);
    lua_replace(L, packer->path);
  }
  lua_rawseti(L, packer->path, (lua_Integer)lua_rawlen(L, packer->path) + 1);
  return false;
}

static bool put_value(Packer *packer, int value, int depth);

/* [-0, +(0|1), -] With TAG_RESTORED it pushes the metatable's `__restore`. */
static Tag find_tag(lua_State *L, int value) {
  if (!lua_getmetatable(L, value)) return TAG_TABLE;
  int metatable = lua_gettop(L);
  lua_pushvalue(L, RESTORE_KEY);
  if (lua_rawget(L, metatable) == LUA_TTABLE) {
    lua_replace(L, metatable);
    return TAG_RESTORED;
  }
  bool is_error = lua_rawequal(L, metatable, ERROR_METATABLE);
  lua_settop(L, metatable - 1);
  return is_error ? TAG_ERROR : TAG_TABLE;
}

/* The items are the pairs from the start whose keys count up from 1. They need no keys written. */
static bool put_pairs(Packer *packer, int table, Tag tag, int depth) {
  lua_State *L = packer->L;
  put_byte(packer, tag);
  size_t counts_at = (*packer->box)->size;
  int counts[2] = {0, 0};
  put_bytes(packer, counts, sizeof counts);
  int key = lua_gettop(L) + 1;
  for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) {
    bool is_item =
        counts[1] == 0 && lua_isinteger(L, key) && lua_tointeger(L, key) == counts[0] + 1;
    counts[is_item ? 0 : 1]++;
    if ((!is_item && !put_value(packer, key, depth)) || !put_value(packer, key + 1, depth)) {
      lua_settop(L, key);
      return fail_at(packer);
    }
  }
  memcpy((*packer->box)->bytes + counts_at, counts, sizeof counts);
  return true;
}

/* [-0, +0, m] Writes the two strings of the `__restore` on top. */
static void put_restore(Packer *packer) {
  lua_State *L = packer->L;
  int restore = lua_gettop(L);
  if (!put_repeat(packer, lua_topointer(L, restore))) {
    put_byte(packer, TAG_TABLE);
    put_bytes(packer, (int[]){2, 0}, 2 * sizeof(int));
    for (int part = 1; part <= 2; part++) {
      if (lua_rawgeti(L, restore, part) != LUA_TSTRING) lua_pushnil(L);
      put_value(packer, lua_gettop(L), 0);
    }
  }
  lua_settop(L, restore);
}

/* [-0, +0, m] */
static bool is_local_channel(lua_State *L, int table) {
  int top = lua_gettop(L);
  bool is_channel = luaL_getmetafield(L, table, "__name") == LUA_TSTRING &&
                    strcmp(lua_tostring(L, -1), "Channel") == 0;
  lua_settop(L, top);
  return is_channel;
}

/* A table that is restored may stand for a value with no parts, so it may be one level deeper. */
static bool put_table(Packer *packer, int table, int depth) {
  lua_State *L = packer->L;
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  if (put_repeat(packer, lua_topointer(L, table))) return true;
  Tag tag = find_tag(L, table);
  packer->problem = "a table nested deeper than 1000 levels";
  bool is_restored = tag == TAG_RESTORED;
  if (is_restored) put_byte(packer, TAG_RESTORED);
  bool is_written = depth <= MAX_DEPTH + is_restored &&
                    put_pairs(packer, table, is_restored ? TAG_TABLE : tag, depth);
  if (is_restored && is_written) put_restore(packer);
  if (is_restored) lua_pop(L, 1);
  if (!is_written && is_local_channel(L, table)) {
    packer->problem = "a Channel that is not from worker.channel";
    lua_pushnil(L);
    lua_replace(L, packer->path);
  }
  return is_written;
}

static void put_port(Packer *packer, Channel *channel) {
  if (!message_hold(*packer->box, channel)) luaL_error(packer->L, "not enough memory");
  put_byte(packer, TAG_PORT);
  put_bytes(packer, (const void *)&channel, sizeof(Channel *));
}

/* A userdata that can be restored travels as the string that is its first user value. */
static bool put_userdata(Packer *packer, int value) {
  lua_State *L = packer->L;
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  Channel *channel = test_channel(L, value);
  if (channel != NULL) {
    put_port(packer, channel);
    return true;
  }
  int top = lua_gettop(L);
  packer->problem = "a userdata";
  if (lua_islightuserdata(L, value) || find_tag(L, value) != TAG_RESTORED ||
      lua_getiuservalue(L, value, 1) != LUA_TSTRING) {
    lua_settop(L, top);
    return false;
  }
  put_byte(packer, TAG_RESTORED);
  put_value(packer, lua_gettop(L), 0);
  lua_pop(L, 1);
  put_restore(packer);
  lua_pop(L, 1);
  return true;
}

static bool put_value(Packer *packer, int value, int depth) {
  switch (lua_type(packer->L, value)) {
  case LUA_TNIL: put_byte(packer, TAG_NIL); return true;
  case LUA_TBOOLEAN: put_byte(packer, TAG_FALSE + lua_toboolean(packer->L, value)); return true;
  case LUA_TNUMBER: put_number(packer, value); return true;
  case LUA_TSTRING: put_string(packer, value); return true;
  case LUA_TTABLE: return put_table(packer, value, depth + 1);
  case LUA_TFUNCTION: packer->problem = "a function"; return false;
  case LUA_TTHREAD: packer->problem = "a coroutine"; return false;
  default: return put_userdata(packer, value);
  }
}

/*
 * A finalizer could change a table while it is being read. But only making an object lets one run,
 * and none is made between the first table and the last, except on the way out with a problem.
 */
const char *pack_values(lua_State *L, int count, Message **box) {
  lua_pushnil(L);
  Packer packer = {.L = L, .box = box, .path = lua_gettop(L)};
  packer.seen.box = lua_touserdata(L, SEEN_BOX);
  seen_reset(&packer.seen); /* in case memory ran out last time */
  *box = message_new(MESSAGE_CALL, 0, FIRST_CAPACITY);
  if (*box == NULL) luaL_error(L, "not enough memory");
  int value = 1;
  while (value <= count && put_value(&packer, value, 0)) value++;
  seen_reset(&packer.seen);
  if (value > count) return NULL;
  message_free(*box);
  *box = NULL;
  lua_pushinteger(L, value);
  fail_at(&packer);
  return packer.problem;
}

int threads_pack(lua_State *L) {
  int count = lua_gettop(L);
  const char *problem = pack_values(L, count, push_box(L));
  if (problem == NULL) {
    lua_pop(L, 1);
    return 1;
  }
  luaL_pushfail(L);
  lua_pushstring(L, problem);
  lua_pushvalue(L, -3);
  return 3;
}
