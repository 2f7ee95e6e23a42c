/*
 * Decoding. Lua rebuilds a table each time that it doubles, so a container's first members wait on
 * the stack. Most containers end by then, and get a table of the right size at once.
 */
#include "input.h"

#define MAX_WAITING 32

typedef struct Container {
  bool is_object;
  int table; /* its place on the stack, once it is made, or else 0 */
  lua_Integer count, nils;
} Container;

/* Passes over spaces, and returns the byte after them. */
static inline unsigned char peek(Input *in) {
  const unsigned char *at = in->at;
  while (*at <= ' ' && (*at == ' ' || *at == '\n' || *at == '\t' || *at == '\r')) at++;
  in->at = at;
  return *at;
}

/* [-?, +1, m] Replaces the members that wait with their table, which has room for `size`. */
static void make_table(lua_State *L, Container *container, int size) {
  bool is_object = container->is_object;
  int count = (int)container->count;
  lua_createtable(L, is_object ? 0 : size, is_object ? size : 0);
  lua_pushvalue(L, is_object ? OBJECT_METATABLE : ARRAY_METATABLE);
  lua_setmetatable(L, -2);
  container->table = lua_gettop(L) - (is_object ? 2 * count : count);
  for (int i = 1, next = container->table; i <= count; i++) {
    if (is_object) lua_pushvalue(L, next++);
    lua_pushvalue(L, next++);
    is_object ? lua_rawset(L, -3) : lua_rawseti(L, -2, i);
  }
  lua_copy(L, -1, container->table);
  lua_settop(L, container->table);
}

/*
 * [-1, +1, -] A nil for a key that has come before is stored as a mark, which the object's end
 * removes. A text that added and removed keys in turn could have Lua rebuild the table for each.
 */
static void mark_removal(lua_State *L) {
  lua_copy(L, -2, -1);
  if (lua_rawget(L, -3) == LUA_TNIL) return;
  lua_pop(L, 1);
  lua_pushlightuserdata(L, NULL);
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

/* [-?, +?, m] An array with a hole grows as one that Lua fills would, so that `#` is the same. */
static void add_member(lua_State *L, Container *container, bool is_nil) {
  container->count++;
  container->nils += is_nil;
  if (container->table == 0) {
    if (container->count == MAX_WAITING || (is_nil && !container->is_object))
      make_table(L, container, container->nils == 0 ? MAX_WAITING : 0);
  } else if (container->is_object) {
    if (is_nil) mark_removal(L);
    lua_rawset(L, -3);
  } else {
    lua_rawseti(L, -2, container->count);
  }
}

/* [-?, +1, m] */
static void finish_table(lua_State *L, Container *container) {
  if (container->table == 0) {
    make_table(L, container, (int)(container->count - container->nils));
  } else if (container->nils > 0 && container->is_object) {
    remove_marked_members(L);
  } else if (container->nils > 0) {
    lua_pushinteger(L, container->count);
    lua_setfield(L, -2, "n");
  }
}

/* [-0, +1, e] */
static void read_key(Input *in) {
  if (peek(in) != '"') refuse_token(in, "invalid object key (must be a string)");
  read_string(in);
  if (peek(in) != ':') refuse_token(in, "object key and value must be separated by a colon (':')");
  in->at++;
}

static void read_container(Input *in, int depth);

/* [-0, +1, e] Returns whether the value is nil. */
static inline bool read_value(Input *in, int depth) {
  unsigned char first = peek(in);
  first == '[' || first == '{' ? read_container(in, depth + 1) : read_scalar(in);
  return first == 'n' && lua_isnil(in->L, -1);
}

/* [-0, +1, e] */
static void read_container(Input *in, int depth) {
  Container container = {.is_object = *in->at == '{'};
  unsigned char closer = container.is_object ? '}' : ']';
  if (depth > MAX_DEPTH) refuse_token(in, "it is nested deeper than 1000 levels");
  if (!lua_checkstack(in->L, 2 * MAX_WAITING + LUA_MINSTACK)) raise_no_memory(in->L);
  in->at++;
  while (peek(in) != closer) {
    if (container.count > 0 && *in->at != ',')
      refuse_token(in, container.is_object ? "after key and value, inside map, I expect ',' or '}'"
                                           : "after array element, I expect ',' or ']'");
    in->at += container.count > 0;
    if (container.is_object) read_key(in);
    add_member(in->L, &container, read_value(in, depth));
  }
  in->at++;
  finish_table(in->L, &container);
}

int json_decode(lua_State *L) {
  size_t size = 0;
  const char *text = luaL_checklstring(L, TEXT, &size);
  Input in;
  in.L = L;
  in.at = (const unsigned char *)text;
  in.end = in.at + size;
  if (size >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0) in.at += 3;
  lua_settop(L, NULL_VALUE);
  output_begin(L, &in.unescaped);
  read_value(&in, 0);
  peek(&in);
  if (in.at < in.end) refuse_byte(&in, in.at, "more follows the value");
  return 1;
}
