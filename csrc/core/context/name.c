#include "name.h"

#include "../base/errors.h"

enum { NAME_TEXT = 1, NAME_OUTERMOST };

void label_push_outermost(lua_State *L, const Runtime *rt, Index label) {
  if (test_type(L, rt, label, TYPE_NAME) != NULL)
    lua_getiuservalue(L, label, NAME_OUTERMOST);
  else
    lua_pushnil(L);
}

void label_new(lua_State *L, Runtime *rt, Index text) {
  push_object(L, rt, TYPE_NAME, 0, NAME_OUTERMOST);
  Index label = lua_gettop(L);
  set_user_value(L, label, NAME_TEXT, text);
  context_push_part(L, rt, CONTEXT_LABEL);
  label_push_outermost(L, rt, label + 1);
  if (lua_isnil(L, -1)) lua_pop(L, 1);
  lua_setiuservalue(L, label, NAME_OUTERMOST);
  lua_settop(L, label);
}

/* The size of the character that `text` begins with, or 0 if it is a control or is not UTF-8. */
static size_t printable_size(const unsigned char *text) {
  static const unsigned long least[] = {0, 0, 0xA0, 0x800, 0x10000};
  if (text[0] < 0x80) return text[0] >= ' ' && text[0] != 0x7F;
  if (text[0] < 0xC0 || text[0] >= 0xF8) return 0;
  size_t size = text[0] < 0xE0 ? 2 : text[0] < 0xF0 ? 3 : 4;
  unsigned long code = text[0] & (0x7Fu >> size);
  /* A Lua string ends with a zero, which stops this. */
  for (size_t i = 1; i < size; i++) {
    if ((text[i] & 0xC0) != 0x80) return 0;
    code = code << 6 | (text[i] & 0x3Fu);
  }
  bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code >= least[size] && code <= 0x10FFFF && !is_surrogate ? size : 0;
}

static size_t printable_prefix(const char *text) {
  size_t prefix = 0;
  for (size_t size; (size = printable_size((const unsigned char *)text + prefix)) > 0;)
    prefix += size;
  return prefix;
}

/* [-1, +1, m] */
static void escape_unprintable(lua_State *L) {
  static const char digits[] = "0123456789ABCDEF";
  size_t size;
  const char *text = lua_tolstring(L, -1, &size);
  if (printable_prefix(text) == size) return;
  luaL_Buffer escaped;
  luaL_buffinit(L, &escaped);
  for (const char *end = text + size; text < end;) {
    size_t prefix = printable_prefix(text);
    luaL_addlstring(&escaped, text, prefix);
    text += prefix;
    if (text == end) break;
    unsigned char byte = (unsigned char)*text++;
    char escape[] = {'\\', 'x', digits[byte >> 4], digits[byte & 0xF]};
    luaL_addlstring(&escaped, escape, sizeof escape);
  }
  luaL_pushresult(&escaped);
  lua_remove(L, -2);
}

const char *label_push_text(lua_State *L, Runtime *rt, Index label) {
  reserve_stack(L, 0);
  if (test_type(L, rt, label, TYPE_NAME) != NULL)
    lua_getiuservalue(L, label, NAME_TEXT);
  else
    push_description(L, rt, label);
  escape_unprintable(L);
  return lua_tostring(L, -1);
}

const char *context_push_name(lua_State *L, Runtime *rt) {
  const char *name = NULL;
  if (replace_with_user_value(L, CONTEXT_LABEL) == LUA_TNIL)
    lua_pushnil(L);
  else
    name = label_push_text(L, rt, lua_gettop(L));
  lua_insert(L, -2);
  return name;
}
