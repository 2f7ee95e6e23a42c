/*
 * The one rule for a table of headers, whether it is a request's or a response's. The HTTP rock
 * includes this too. A problem is a format, in which %q stands for the header's name.
 */
#ifndef MICROTASK_FIELDS_H
#define MICROTASK_FIELDS_H

#include <math.h>

#include "span.h"

#define NO_LENGTH (-1)
#define MAX_LENGTH_DIGITS 18

/* A walk has these slots to itself, since its listener may keep a `luaL_Buffer` on top. */
enum { FIELD_NAME_SLOT, FIELD_VALUE_SLOT, FIELD_ITEM_SLOT, FIELD_SLOTS };

typedef struct Fields Fields;
struct Fields {
  lua_State *L;
  int first_slot;     /* they must hold nil */
  lua_Integer length; /* of the body, if that is known or a header has stated it */
  /* Hears of each line but `content-length`. */
  void (*take)(Fields *fields, Span name, Span value);
};

static inline bool has_control_byte(Span text) {
  for (size_t i = 0; i < text.size; i++) {
    unsigned char byte = (unsigned char)text.at[i];
    if ((byte < ' ' && byte != '\t') || byte == 0x7f) return true;
  }
  return false;
}

static inline const char *note_length(Fields *fields, Span value) {
  lua_Integer length = 0;
  if (value.size == 0 || value.size > MAX_LENGTH_DIGITS ||
      strspn(value.at, "0123456789") != value.size)
    return "the header %q must be a whole number";
  for (size_t i = 0; i < value.size; i++) length = 10 * length + (value.at[i] - '0');
  if (fields->length != NO_LENGTH && fields->length != length)
    return "the header %q does not match the body";
  fields->length = length;
  return NULL;
}

static inline const char *walk_line(Fields *fields, Span name, int slot) {
  lua_State *L = fields->L;
  int type = lua_type(L, slot);
  if (type == LUA_TNUMBER ? !isfinite(lua_tonumber(L, slot)) : type != LUA_TSTRING)
    return "the header %q must be text, a finite number or a list of those";
  if (type == LUA_TNUMBER) {
    int is_whole = false;
    /* Division gives a float, whose ".0" no peer would accept. */
    lua_Integer whole = lua_tointegerx(L, slot, &is_whole);
    if (is_whole) lua_pushinteger(L, whole), lua_replace(L, slot);
  }
  Span value = check_span(L, slot);
  if (has_control_byte(value)) return "the header %q has a line break or another control byte";
  if (is_word(name, "content-length")) return note_length(fields, value);
  fields->take(fields, name, value);
  return NULL;
}

/* Counting the keys makes a hole or a stray key show as an item that is nil. */
static inline const char *walk_list(Fields *fields, Span name, int list) {
  lua_State *L = fields->L;
  lua_Integer count = 0;
  for (lua_pushnil(L); lua_next(L, list) != 0; lua_pop(L, 1)) count++;
  const char *problem = NULL;
  for (lua_Integer index = 1; index <= count && problem == NULL; index++) {
    lua_rawgeti(L, list, index);
    lua_replace(L, fields->first_slot + FIELD_ITEM_SLOT);
    problem = walk_line(fields, name, fields->first_slot + FIELD_ITEM_SLOT);
  }
  return problem;
}

/* [-0, +0, m] Gives the first problem, or NULL. The header's name is then in its slot. */
static inline const char *fields_walk(Fields *fields, int table) {
  lua_State *L = fields->L;
  int key = fields->first_slot + FIELD_NAME_SLOT;
  int value = fields->first_slot + FIELD_VALUE_SLOT;
  const char *problem = NULL;
  while (problem == NULL) {
    lua_pushvalue(L, key);
    if (lua_next(L, table) == 0) break;
    lua_replace(L, value);
    lua_replace(L, key);
    Span name = lua_type(L, key) == LUA_TSTRING ? check_span(L, key) : (Span){0};
    if (name.size == 0 || !is_made_of(name, "-_.!#$%&'*+^`|~")) return "%q is not a header's name";
    problem = (lua_istable(L, value) ? walk_list : walk_line)(fields, name, value);
  }
  return problem;
}

/* [-0, +3, m] Pushes what a C function returns for a problem: false, the format, and the name. */
static inline int push_problem(const Fields *fields, const char *problem) {
  lua_pushboolean(fields->L, false);
  lua_pushstring(fields->L, problem);
  lua_pushvalue(fields->L, fields->first_slot + FIELD_NAME_SLOT);
  return 3;
}

#endif
