/* What the files of the JSON module share. */
#ifndef MICROTASK_JSON_H
#define MICROTASK_JSON_H

#include <lauxlib.h>
#include <lua.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../common.h"

#define MAX_DEPTH 1000

/* The upvalues of `encode` and `decode`, which are the arguments of `bind`. */
#define ARRAY_METATABLE lua_upvalueindex(1)
#define OBJECT_METATABLE lua_upvalueindex(2)
#define MARKS lua_upvalueindex(3)
#define INTEGER_METATABLE lua_upvalueindex(4)
#define INTEGERS lua_upvalueindex(5)
#define RAISE lua_upvalueindex(6)
#define SET_SHARED lua_upvalueindex(7)

/* Three more. The first is an int, with the depth of the calls that are waiting for a `__tojson`.
 */
#define OUTER_DEPTH lua_upvalueindex(8)
#define POWERS lua_upvalueindex(9)
#define BOX_METATABLE lua_upvalueindex(10)

/*
 * These take the bytes of a Lua string, and count on the NUL at its end. The first gives the length
 * of the UTF-8 sequence that begins with a byte past ASCII, or 0 if it is not valid. The second
 * finds the next quote, backslash, control character or invalid sequence, or else the end.
 */
INTERNAL size_t utf8_sequence_length(const unsigned char *bytes);
INTERNAL const unsigned char *skip_text(const unsigned char *at, const unsigned char *end);

#define NUMBER_TEXT_SIZE 40

/* These write the shortest text that reads back as the same finite number, and return its end. */
INTERNAL char *format_integer(char *text, lua_Integer value);
INTERNAL char *format_float(lua_State *L, char *text, double value);

/* Rounds digits * 10^power. Gives up on a tie, and on a result past the range of normal floats. */
INTERNAL bool find_nearest_float(lua_State *L, uint64_t digits, int64_t power, double *nearest);

/* [-0, +0, m] Adds the metamethods of the integers that are too large for Lua's. */
INTERNAL void integer_define(lua_State *L, int metatable);

/* [-1, +1, m] For `decode`: replaces the digits on top with the one such integer that has them. */
INTERNAL void integer_intern(lua_State *L);

/* [-0, +(0|1), -] Pushes the digits if the value is such an integer. */
INTERNAL bool integer_push_digits(lua_State *L, int value, int metatable);

INTERNAL int json_decode(lua_State *L);
INTERNAL int json_encode(lua_State *L);

#endif
