/* What the files of the JSON module share. */
#ifndef MICROTASK_JSON_H
#define MICROTASK_JSON_H

#include <lauxlib.h>
#include <lua.h>
#include <stdbool.h>
#include <stddef.h>

#include "../no_memory.h"

#ifndef INTERNAL
#define INTERNAL extern
#endif

#define MAX_DEPTH 1000

/* The upvalues of `encode` and `decode`, which are the arguments of `bind`. */
#define ARRAY_METATABLE lua_upvalueindex(1)
#define OBJECT_METATABLE lua_upvalueindex(2)
#define MARKS lua_upvalueindex(3)
#define INTEGER_METATABLE lua_upvalueindex(4)
#define INTEGERS lua_upvalueindex(5)
#define RAISE lua_upvalueindex(6)

/* One more: an int, with the depth of the calls of `encode` that are waiting for a `__tojson`. */
#define OUTER_DEPTH lua_upvalueindex(7)

/* The length of the UTF-8 sequence that begins with a byte past ASCII, or 0 if it is not valid. */
INTERNAL size_t utf8_sequence_length(const unsigned char *bytes, size_t left);

#define PARSER_WORDS 1024

typedef struct ParserMemory {
  lua_State *L;
  int large_blocks; /* where nil, or the table that keeps them, is on the stack */
  size_t used;
  size_t words[PARSER_WORDS]; /* most texts need no more */
} ParserMemory;

/* [-0, +0, m] YAJL's `malloc`, `realloc` and `free`, on a ParserMemory. */
INTERNAL void *parser_allocate(void *data, size_t size);
INTERNAL void *parser_reallocate(void *memory, void *old, size_t size);
INTERNAL void parser_free(void *data, void *block);

#define NUMBER_TEXT_SIZE 40

/* Writes the shortest text that reads back as the same finite float. Returns its length. */
INTERNAL size_t format_float(double value, char text[NUMBER_TEXT_SIZE]);

/* [-0, +0, m] Adds the metamethods of the integers that are too large for Lua's. */
INTERNAL void integer_define(lua_State *L, int metatable);

/* [-1, +1, m] For `decode`: replaces the digits on top with the one such integer that has them. */
INTERNAL void integer_intern(lua_State *L);

/* [-0, +(0|1), -] Pushes the digits if the value is such an integer. */
INTERNAL bool integer_push_digits(lua_State *L, int value, int metatable);

INTERNAL int json_decode(lua_State *L);
INTERNAL int json_encode(lua_State *L);

#endif
