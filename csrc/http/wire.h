/* What the files of the HTTP rock's C module share. */
#ifndef MICROTASK_WIRE_H
#define MICROTASK_WIRE_H

#include <errno.h>
#include <lauxlib.h>
#include <lua.h>
#include <stdbool.h>
#include <string.h>

#ifndef INTERNAL
#define INTERNAL extern
#endif

/* Bytes that something else owns. */
typedef struct Span {
  const char *at;
  size_t size;
} Span;

/* Bytes that have come in pieces. The memory is a user value of the object that holds them. */
typedef struct Pile {
  char *bytes;
  size_t size, capacity;
} Pile;

/* [-0, +0, m] For these two, the object is the first argument of the C function. */
INTERNAL void pile_add(lua_State *L, Pile *pile, Span piece);
INTERNAL void pile_clear(lua_State *L, Pile *pile);

/* [-0, +0, v] The part of a string argument after the offset that is the next argument. */
INTERNAL Span check_input(lua_State *L, int argument);

/* [-0, +0, v] */
INTERNAL int raise_no_memory(lua_State *L);

/* [-0, +0, v] For a call of OpenSSL's, before which errno was 0. A lack of memory comes first. */
INTERNAL int raise_failure(lua_State *L, const char *message);

/*
 * [-0, +n, e] Calls `read`, whose input is the second argument. A read that runs out of memory has
 * taken input that it never gave back, so each later read of that object raises the same error.
 */
INTERNAL int read_unless_cut_short(lua_State *L, void *object, bool *is_reading,
                                   int (*read)(lua_State *L, void *object, Span input));

/* The parts of a request's target. The path is "/" if the target has only a host. */
INTERNAL Span find_authority(Span target);
INTERNAL Span find_path(Span target);

/* [-0, +1, m] Tells whether every escape was good. A bad one stays as it is. */
INTERNAL bool push_decoded(lua_State *L, Span text, bool is_form);

/* [-0, +1, m] Decodes a path. It is unsafe with a bad escape, a NUL or a ".." segment. */
INTERNAL bool push_safe_path(lua_State *L, Span path);

INTERNAL const char *find_reason(int status);

/* Each adds its functions to the table on top. */
INTERNAL void define_frames(lua_State *L);
INTERNAL void define_headers(lua_State *L);
INTERNAL void define_keys(lua_State *L);
INTERNAL void define_parser(lua_State *L);
INTERNAL void define_response(lua_State *L);
INTERNAL void define_routes(lua_State *L);
INTERNAL void define_target(lua_State *L);

/* Unlike `tolower`, it does not depend on the locale. */
static inline char to_lower(char byte) {
  return (char)(byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte);
}

/* Whether the text is that word, in any case. The word is in lower case. */
static inline bool is_word(Span text, const char *word) {
  if (text.size != strlen(word)) return false;
  for (size_t i = 0; i < text.size; i++) {
    if (to_lower(text.at[i]) != word[i]) return false;
  }
  return true;
}

/* Whether it holds only ASCII letters, digits and those marks. */
static inline bool is_made_of(Span text, const char *marks) {
  for (size_t i = 0; i < text.size; i++) {
    char byte = to_lower(text.at[i]);
    if ((byte >= 'a' && byte <= 'z') || (byte >= '0' && byte <= '9')) continue;
    if (byte == '\0' || strchr(marks, byte) == NULL) return false;
  }
  return true;
}

/* How many bytes come before the first of those marks. */
static inline size_t count_before(Span text, const char *marks) {
  for (size_t count = 0; count < text.size; count++) {
    for (const char *mark = marks; *mark != '\0'; mark++) {
      if (text.at[count] == *mark) return count;
    }
  }
  return text.size;
}

static inline Span skip(Span text, size_t count) {
  count = count < text.size ? count : text.size;
  return (Span){text.at + count, text.size - count};
}

/* Cuts the first item off a list with commas. It may be empty. */
static inline Span take_item(Span *list) {
  Span item = {list->at, count_before(*list, ", \t")};
  *list = skip(*list, item.size + 1);
  return item;
}

static inline bool lists_word(Span list, const char *word) {
  while (list.size > 0) {
    if (is_word(take_item(&list), word)) return true;
  }
  return false;
}

static inline Span trim_end(Span text) {
  while (text.size > 0 && (text.at[text.size - 1] == ' ' || text.at[text.size - 1] == '\t'))
    text.size--;
  return text;
}

/* The first argument, whose metatable is the first upvalue. `luaL_checkudata` is much slower. */
static inline void *check_object(lua_State *L) {
  bool has_metatable = lua_getmetatable(L, 1) && lua_rawequal(L, -1, lua_upvalueindex(1));
  void *object = lua_touserdata(L, 1);
  luaL_argcheck(L, has_metatable && object != NULL, 1, "it is of another type");
  lua_pop(L, 1);
  return object;
}

static inline Span check_span(lua_State *L, int argument) {
  Span text = {0};
  text.at = luaL_checklstring(L, argument, &text.size);
  return text;
}

#endif
