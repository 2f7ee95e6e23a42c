/* Encoding. A table is an array or an object by dkjson's rule, and honours dkjson's metafields. */
#include <math.h>
#include <string.h>

#include "output.h"

#define NOT_AN_ARRAY (-1)
#define NO_LENGTH (-1)

/* Lua allows far fewer nested calls from C than we allow levels. */
#define LEVELS_FOR_A_CALL 20

typedef enum Mark { MARK_NONE, MARK_ARRAY, MARK_OBJECT, MARK_OBJECT_IF_EMPTY } Mark;

/* [-0, +0, -] The length that a key stands for if it is `n`, with its value above it. */
static lua_Integer stated_length(lua_State *L) {
  int is_whole = false;
  if (lua_rawlen(L, -2) != 1 || lua_type(L, -2) != LUA_TSTRING) return NO_LENGTH;
  if (*lua_tostring(L, -2) != 'n' || lua_type(L, -1) != LUA_TNUMBER) return NO_LENGTH;
  lua_Integer length = lua_tointegerx(L, -1, &is_whole);
  return is_whole && length >= 0 ? length : NO_LENGTH;
}

/* One stray index must not cost gigabytes of nulls. */
#define MAX_HOLES 1000000

/*
 * [-0, +0, e] A table with more holes than items is an object, unless it is short, has `n` or is
 * marked as an array.
 */
static lua_Integer array_length(lua_State *L, const Step *step, int table, Mark mark) {
  lua_Integer last = 0;
  lua_Integer count = 0;
  lua_Integer stated = NO_LENGTH;
  if (mark == MARK_OBJECT) return NOT_AN_ARRAY;
  for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) {
    lua_Integer index = lua_isinteger(L, -2) ? lua_tointeger(L, -2) : 0;
    if (index < 1) stated = stated_length(L);
    if (index < 1 && stated == NO_LENGTH) {
      lua_pop(L, 2);
      return NOT_AN_ARRAY;
    }
    count += index >= 1;
    last = index > last ? index : last;
  }
  bool is_object_if_empty = stated != NO_LENGTH || mark == MARK_OBJECT_IF_EMPTY;
  if (count == 0 && is_object_if_empty && mark != MARK_ARRAY) return NOT_AN_ARRAY;
  if (stated >= last) return stated;
  if (last <= 10 || last <= 2 * count) return last;
  if (mark != MARK_ARRAY) return NOT_AN_ARRAY;
  if (last - count > MAX_HOLES) refuse_value(L, step, "an array with over 1000000 holes");
  return last;
}

static void put_reference(Output *out, const Step *step, int value, int type);

/* [-1, +0, e] The value is on top. Callers know its place and type, so Lua is not asked again. */
static inline void put_value(Output *out, const Step *step, int value, int type) {
  if (type == LUA_TSTRING)
    put_string(out, step, value);
  else if (type == LUA_TNUMBER)
    put_number(out, value);
  else if (type == LUA_TBOOLEAN)
    lua_toboolean(out->L, value) ? PUT(out, "true") : PUT(out, "false");
  else if (type == LUA_TNIL)
    PUT(out, "null");
  else
    put_reference(out, step, value, type);
  lua_settop(out->L, value - 1);
}

static void put_array(Output *out, Step *step, int table, int top, lua_Integer length) {
  PUT(out, "[");
  for (lua_Integer i = 0; i < length; i++) {
    if (i > 0) PUT(out, ",");
    step->index = i + 1;
    put_value(out, step, top + 1, lua_geti(out->L, table, step->index));
  }
  PUT(out, "]");
}

/* [-0, +0, m] Writes the value if it is an integer that is too large for Lua's. */
static bool put_large_integer(Output *out, int value) {
  if (!integer_push_digits(out->L, value, INTEGER_METATABLE)) return false;
  size_t size = 0;
  const char *digits = lua_tolstring(out->L, -1, &size);
  put(out, digits, size);
  lua_pop(out->L, 1);
  return true;
}

/* [-0, +0, e] If the table has the same digits as a string too, a reader would lose one value. */
static void put_numeric_key(Output *out, const Step *step, int table) {
  lua_State *L = out->L;
  PUT(out, "\"");
  size_t start = out->size;
  if (lua_type(L, step->key) == LUA_TNUMBER && isfinite(lua_tonumber(L, step->key)))
    put_number(out, step->key);
  else if (!put_large_integer(out, step->key))
    refuse_value(L, step, "a key that is neither a string nor a finite number");
  lua_pushlstring(L, out->bytes + start, out->size - start);
  if (lua_rawget(L, table) != LUA_TNIL)
    refuse_value(L, step, "a key that is there both as a number and as a string");
  lua_pop(L, 1);
  PUT(out, "\"");
}

/* [-1, +0, e] The step's key is below the value, and stays. A comma follows each member. */
static inline void put_member(Output *out, Step *step, int table) {
  lua_State *L = out->L;
  if (lua_type(L, step->key) == LUA_TSTRING)
    put_string(out, step, step->key);
  else
    put_numeric_key(out, step, table);
  PUT(out, ":");
  put_value(out, step, step->key + 1, lua_type(L, -1));
  PUT(out, ",");
}

/* [-1, +1, e] Writes the members that the list on top names, and replaces it with their set. */
static void put_ordered_members(Output *out, Step *step, int table) {
  lua_State *L = out->L;
  int order = lua_gettop(L);
  lua_newtable(L);
  step->key = order + 2;
  for (lua_Integer i = 1; lua_geti(L, order, i) != LUA_TNIL; i++) {
    lua_pushvalue(L, -1);
    if (lua_gettable(L, table) == LUA_TNIL)
      lua_pop(L, 1);
    else
      put_member(out, step, table);
    lua_pushboolean(L, true);
    lua_rawset(L, order + 1);
  }
  lua_pop(L, 1);
  lua_replace(L, order);
}

/* [-0, +0, -] Whether a set has the key that is below the top. */
static bool has_key(lua_State *L, int set) {
  lua_pushvalue(L, -2);
  bool has = lua_rawget(L, set) != LUA_TNIL;
  lua_pop(L, 1);
  return has;
}

/* `top` is the stack's. `order` is 0, or else the place of a list of the keys that come first. */
static void put_object(Output *out, Step *step, int table, int top, int order) {
  lua_State *L = out->L;
  PUT(out, "{");
  if (order != 0) {
    lua_settop(L, order);
    put_ordered_members(out, step, table);
  }
  step->key = (order != 0 ? order : top) + 1;
  for (lua_pushnil(L); lua_next(L, table);) {
    if (order != 0 && has_key(L, order))
      lua_pop(L, 1);
    else
      put_member(out, step, table);
  }
  if (out->bytes[out->size - 1] == ',') out->size--;
  PUT(out, "}");
}

/* [-1, +2, e] Replaces a `__pairs` with a plain table of what it gives, and a list of its keys. */
static void collect_pairs(lua_State *L, int table) {
  enum { COPY, KEYS, ITERATOR, STATE, KEY };
  int base = lua_gettop(L);
  lua_newtable(L);
  lua_newtable(L);
  lua_rotate(L, base, 2);
  lua_pushvalue(L, table);
  lua_call(L, 1, 3);
  for (lua_Integer count = 1;; count++) {
    for (int part = ITERATOR; part <= KEY; part++) lua_pushvalue(L, base + part);
    lua_call(L, 2, 2);
    if (lua_isnil(L, -2)) break;
    lua_copy(L, -2, base + KEY);
    lua_rawset(L, base + COPY);
    lua_pushvalue(L, base + KEY);
    lua_rawseti(L, base + KEYS, count);
  }
  lua_settop(L, base + KEYS);
}

/* [-1, +0, -] The mark that the metatable on top stands for, if it is one of ours. */
static Mark pop_mark(lua_State *L) {
  Mark mark = lua_rawequal(L, -1, OBJECT_METATABLE)  ? MARK_OBJECT
              : lua_rawequal(L, -1, ARRAY_METATABLE) ? MARK_ARRAY
                                                     : MARK_NONE;
  lua_pop(L, 1);
  return mark;
}

/* [-0, +?, m] For a table whose metatable is not ours. */
static Mark find_mark(lua_State *L, int table) {
  lua_pushvalue(L, table);
  lua_rawget(L, MARKS);
  Mark mark = pop_mark(L);
  if (mark != MARK_NONE || luaL_getmetafield(L, table, "__jsontype") != LUA_TSTRING) return mark;
  if (strcmp(lua_tostring(L, -1), "array") == 0) return MARK_ARRAY;
  return strcmp(lua_tostring(L, -1), "object") == 0 ? MARK_OBJECT_IF_EMPTY : MARK_NONE;
}

/* [-0, +0, v] Names the first table that is inside itself, if the steps have one. */
static void refuse_nesting(lua_State *L, const Step *last) {
  const Step *repeat = NULL;
  for (const Step *step = last; step->outer != NULL; step = step->outer) {
    for (const Step *ancestor = step->outer; ancestor != NULL; ancestor = ancestor->outer) {
      if (ancestor->table == step->table) repeat = step;
    }
  }
  if (repeat != NULL) refuse_value(L, repeat->outer, "a cycle");
  refuse_value(L, last->outer, "a table nested deeper than 1000 levels");
}

/*
 * [-0, +0, v] Comparing each table with all its ancestors would take seconds for a text that is
 * both deep and wide. A cycle soon comes back to a landmark, as in Brent's algorithm.
 */
static void check_nesting(const Output *out, Step *step) {
  const void *landmark = step->outer != NULL ? step->outer->landmark : NULL;
  if (landmark == step->table || *out->outer_depth + step->depth > MAX_DEPTH)
    refuse_nesting(out->L, step);
  step->landmark = (step->depth & (step->depth - 1)) == 0 ? step->table : landmark;
}

/* [-0, +?, e] */
static void put_table(Output *out, const Step *outer, int table, Mark mark, bool is_foreign) {
  lua_State *L = out->L;
  Step step = {
      .outer = outer, .table = lua_topointer(L, table), .depth = outer ? outer->depth + 1 : 1};
  check_nesting(out, &step);
  if (!lua_checkstack(L, LUA_MINSTACK)) raise_no_memory(L);
  int contents = table;
  int order = 0;
  int top = table;
  if (is_foreign) {
    mark = find_mark(L, table);
    if (luaL_getmetafield(L, table, "__pairs") != LUA_TNIL) {
      collect_pairs(L, table);
      order = lua_gettop(L);
      contents = order - 1;
    }
    if (luaL_getmetafield(L, table, "__jsonorder") == LUA_TTABLE) order = lua_gettop(L);
    top = lua_gettop(L);
  }
  lua_Integer length = array_length(L, step.outer, contents, mark);
  if (length == NOT_AN_ARRAY)
    put_object(out, &step, contents, top, order);
  else
    put_array(out, &step, contents, top, length);
}

/* [-3, +2, e] A `__tojson` may call `encode`, whose levels then add to ours on the C stack. */
static void call_nested(Output *out, const Step *step) {
  int levels = LEVELS_FOR_A_CALL + (step != NULL ? step->depth : 0);
  if (*out->outer_depth + LEVELS_FOR_A_CALL > MAX_DEPTH)
    refuse_value(out->L, step, "a cycle, or too many calls, through __tojson");
  *out->outer_depth += levels;
  int status = lua_pcall(out->L, 2, 2, 0);
  *out->outer_depth -= levels;
  if (status != LUA_OK) lua_error(out->L);
}

/* [-0, +?, e] Calls the `__tojson` on top, which returns text, or adds it to `state.buffer`. */
static void put_custom(Output *out, const Step *step, int value) {
  lua_State *L = out->L;
  int buffer = lua_gettop(L) + 1;
  size_t size = 0;
  lua_newtable(L);
  lua_pushvalue(L, buffer - 1);
  lua_pushvalue(L, value);
  lua_createtable(L, 0, 2);
  lua_pushvalue(L, buffer);
  lua_setfield(L, -2, "buffer");
  lua_pushinteger(L, 0);
  lua_setfield(L, -2, "bufferlen");
  call_nested(out, step);
  if (!lua_toboolean(L, -2))
    refuse_value(L, step,
                 lua_isstring(L, -1) ? lua_tostring(L, -1) : "a value whose __tojson failed");
  lua_pop(L, 1);
  if (lua_type(L, -1) == LUA_TSTRING)
    lua_rawseti(L, buffer, (lua_Integer)lua_rawlen(L, buffer) + 1);
  for (lua_Integer i = 1; lua_rawgeti(L, buffer, i) != LUA_TNIL; i++, lua_pop(L, 1)) {
    const char *text = lua_tolstring(L, -1, &size);
    if (text == NULL)
      refuse_value(L, step, "a value whose __tojson wrote something other than text");
    else
      put(out, text, size);
  }
}

/* [-0, +(1|2), m] */
static const char *push_kind(lua_State *L, int value) {
  bool has_name = luaL_getmetafield(L, value, "__name") == LUA_TSTRING;
  if (has_name && strcmp(lua_tostring(L, -1), "Promise") == 0)
    return lua_pushstring(L, "a promise (did you forget to await it?)");
  return lua_pushfstring(L, "a %s", luaL_typename(L, value));
}

/* [-0, +?, e] For any value but nil, a boolean, a number or a string. */
static void put_reference(Output *out, const Step *step, int value, int type) {
  lua_State *L = out->L;
  bool has_metatable = lua_getmetatable(L, value);
  Mark mark = has_metatable ? pop_mark(L) : MARK_NONE;
  bool is_foreign = has_metatable && mark == MARK_NONE;
  if (is_foreign && put_large_integer(out, value)) return;
  if (is_foreign && luaL_getmetafield(L, value, "__tojson") != LUA_TNIL)
    put_custom(out, step, value);
  else if (type == LUA_TTABLE)
    put_table(out, step, value, mark, is_foreign);
  else
    refuse_value(L, step, push_kind(L, value));
}

/* [-0, +0, v] Other libraries' `encode` takes options, such as `indent`. */
static void refuse_options(lua_State *L, int argument) {
  lua_pushnil(L);
  if (!lua_next(L, argument)) return;
  luaL_argerror(L, argument,
                lua_pushfstring(L, "unknown option '%s'", luaL_tolstring(L, -2, NULL)));
}

int json_encode(lua_State *L) {
  if (lua_gettop(L) != 1) {
    if (lua_istable(L, 2) && !lua_getmetatable(L, 2)) refuse_options(L, 2);
    lua_settop(L, 1);
  }
  Output out;
  output_begin(L, &out);
  out.outer_depth = lua_touserdata(L, OUTER_DEPTH);
  lua_pushvalue(L, 1);
  put_value(&out, NULL, out.memory + 1, lua_type(L, 1));
  lua_pushlstring(L, out.bytes, out.size);
  return 1;
}
