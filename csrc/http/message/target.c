/* A request's target, and the escapes of paths, queries and forms. */
#include <limits.h>

#include "../wire.h"

Span find_authority(Span target) {
  if (target.size == 0 || target.at[0] == '/' || target.at[0] == '*') return (Span){target.at, 0};
  Span rest = skip(target, count_before(target, ":") + strlen("://"));
  return (Span){rest.at, count_before(rest, "/?#")};
}

Span find_path(Span target) {
  Span authority = find_authority(target);
  Span rest = skip(target, (size_t)(authority.at - target.at) + authority.size);
  rest.size = count_before(rest, "?#");
  return rest.size > 0 ? rest : (Span){"/", 1};
}

static int read_digit(char byte) {
  byte = to_lower(byte);
  if (byte >= '0' && byte <= '9') return byte - '0';
  return byte >= 'a' && byte <= 'f' ? byte - 'a' + 10 : -1;
}

bool push_decoded(lua_State *L, Span text, bool is_form) {
  luaL_Buffer buffer;
  char *out = luaL_buffinitsize(L, &buffer, text.size);
  size_t size = 0;
  bool is_good = true;
  for (size_t i = 0; i < text.size; i++) {
    char byte = text.at[i];
    if (byte == '%') {
      int high = text.size - i > 2 ? read_digit(text.at[i + 1]) : -1;
      int low = high >= 0 ? read_digit(text.at[i + 2]) : -1;
      is_good = is_good && low >= 0;
      if (low >= 0) byte = (char)(16 * high + low), i += 2;
    } else if (byte == '+' && is_form) {
      byte = ' ';
    }
    out[size++] = byte;
  }
  luaL_pushresultsize(&buffer, size);
  return is_good;
}

static bool push_safe_path(lua_State *L, Span path) {
  if (memchr(path.at, '%', path.size) == NULL)
    lua_pushlstring(L, path.at, path.size);
  else if (!push_decoded(L, path, false))
    return false;
  Span decoded = check_span(L, -1);
  if (strlen(decoded.at) != decoded.size) return false;
  for (const char *dots = strstr(decoded.at, "/.."); dots != NULL; dots = strstr(dots + 1, "/..")) {
    if (dots[3] == '/' || dots[3] == '\0') return false;
  }
  return true;
}

/* Most targets are their own path, with nothing to cut off, to decode or to refuse. */
static bool is_plain_path(Span target) {
  for (size_t i = 0; i < target.size; i++) {
    char byte = target.at[i];
    if (byte == '?' || byte == '#' || byte == '%' || byte == '.' || byte == '\0') return false;
  }
  return target.size > 0 && target.at[0] == '/';
}

bool push_target_and_path(lua_State *L, Span target) {
  lua_pushlstring(L, target.at, target.size);
  if (!is_plain_path(target)) return push_safe_path(L, find_path(target));
  lua_pushvalue(L, -1);
  return true;
}

/* Where things are on the stack while a form is read. */
enum { FORM_LISTS = 2, FIELD_NAME, FIELD_LIST };

/* [-0, +0, m] Adds "name=value" to the name's list, and tells whether the name is new. */
static bool add_form_field(lua_State *L, Span field) {
  size_t name_size = count_before(field, "=");
  push_decoded(L, (Span){field.at, name_size}, true);
  lua_pushvalue(L, FIELD_NAME);
  bool is_new = lua_rawget(L, FORM_LISTS) == LUA_TNIL;
  if (is_new) {
    lua_createtable(L, 1, 0);
    lua_replace(L, FIELD_LIST);
  }
  push_decoded(L, skip(field, name_size + 1), true);
  lua_rawseti(L, FIELD_LIST, (lua_Integer)lua_rawlen(L, FIELD_LIST) + 1);
  if (is_new) lua_rawset(L, FORM_LISTS);
  lua_settop(L, FORM_LISTS);
  return is_new;
}

/* [-0, +1, m] The table is made at its full size, since growing is much of a large one's cost. */
static void push_first_values(lua_State *L, int name_count) {
  lua_createtable(L, 0, name_count);
  int firsts = lua_gettop(L);
  for (lua_pushnil(L); lua_next(L, FORM_LISTS) != 0; lua_pop(L, 1)) {
    lua_pushvalue(L, -2);
    lua_rawgeti(L, -2, 1);
    lua_rawset(L, firsts);
  }
}

static int wire_parse_form(lua_State *L) {
  Span rest = check_span(L, 1);
  lua_Number most_names = luaL_optnumber(L, 2, INT_MAX);
  int name_count = 0;
  lua_settop(L, 1);
  lua_newtable(L);
  while (rest.size > 0) {
    Span field = {rest.at, count_before(rest, "&")};
    if (field.size > 0) name_count += add_form_field(L, field);
    if (name_count > most_names) return 0;
    rest = skip(rest, field.size + 1);
  }
  push_first_values(L, name_count);
  lua_insert(L, FORM_LISTS);
  return 2;
}

void define_target(lua_State *L) {
  static const luaL_Reg functions[] = {{"parseForm", wire_parse_form}, {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
}
