#include "output.h"

#include <math.h>

/*
 * A longer text is in a block that grows in place, and is freed as soon as the call ends. Blocks
 * that waited for the collector would have the system map fresh pages for every text.
 */
typedef struct Box {
  void *bytes;
  size_t size;
} Box;

static bool resize_box(lua_State *L, Box *box, size_t size) {
  void *data = NULL;
  lua_Alloc allocate = lua_getallocf(L, &data);
  void *bytes = allocate(data, box->bytes, box->size, size);
  if (bytes == NULL && size > 0) return false;
  *box = (Box){bytes, size};
  return true;
}

static int free_box(lua_State *L) {
  resize_box(L, lua_touserdata(L, 1), 0);
  return 0;
}

void output_push_metatable(lua_State *L) {
  static const luaL_Reg METAMETHODS[] = {{"__close", free_box}, {"__gc", free_box}, {NULL, NULL}};
  luaL_newlib(L, METAMETHODS);
}

void output_begin(lua_State *L, Output *out) {
  lua_pushnil(L);
  out->L = L;
  out->memory = lua_gettop(L);
  out->bytes = out->first_bytes;
  out->size = 0;
  out->capacity = sizeof out->first_bytes;
}

void output_grow(Output *out, size_t more) {
  lua_State *L = out->L;
  bool is_first = out->bytes == out->first_bytes;
  if (is_first) {
    *(Box *)lua_newuserdatauv(L, sizeof(Box), 0) = (Box){0};
    lua_pushvalue(L, BOX_METATABLE);
    lua_setmetatable(L, -2);
    lua_replace(L, out->memory);
    lua_toclose(L, out->memory);
  }
  Box *box = lua_touserdata(L, out->memory);
  size_t size = 2 * (out->size + more);
  /* As Lua does for its own blocks, collect the garbage before giving up. */
  if (!resize_box(L, box, size)) {
    lua_gc(L, LUA_GCCOLLECT);
    if (!resize_box(L, box, size)) raise_no_memory(L);
  }
  out->bytes = box->bytes;
  // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker)
  if (is_first) memcpy(out->bytes, out->first_bytes, out->size);
  /*
   * The last quarter stays unused. glibc gives memory back once twice its largest block is free,
   * which a full block and the string made of it would be after every call.
   */
  out->capacity = size - size / 4;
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

void put_string(Output *out, const Step *step, int value) {
  size_t size = 0;
  const unsigned char *bytes = (const unsigned char *)lua_tolstring(out->L, value, &size);
  if (!put_quoted(out, bytes, size)) refuse_value(out->L, step, "a string that is not valid UTF-8");
}

void put_number(Output *out, int value) {
  lua_State *L = out->L;
  char *text = reserve(out, NUMBER_TEXT_SIZE);
  if (lua_isinteger(L, value)) {
    out->size += format_integer(text, lua_tointeger(L, value)) - text;
    return;
  }
  double number = lua_tonumber(L, value);
  if (isfinite(number))
    out->size += format_float(L, text, number) - text;
  else
    PUT(out, "null");
}
