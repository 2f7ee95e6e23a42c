/* The text that is being written, and the values that hold no others. */
#ifndef MICROTASK_OUTPUT_H
#define MICROTASK_OUTPUT_H

#include <string.h>

#include "json.h"

/* A table that is being written, and the place in it. The chain is the path of an error. */
typedef struct Step Step;
struct Step {
  const Step *outer;
  const void *table;
  const void *landmark; /* the table of the latest step whose depth is a power of two */
  int depth;
  int key;           /* where an object's key is on the stack, or else 0 */
  lua_Integer index; /* of an array's item */
};

typedef struct Output {
  lua_State *L;
  char *bytes;
  size_t size, capacity;
  int *outer_depth;
  int memory;             /* where the box of a longer text is on the stack */
  char first_bytes[1024]; /* most texts need no other */
} Output;

/* [-0, +1, m] Makes what BOX_METATABLE holds. */
INTERNAL void output_push_metatable(lua_State *L);

/* [-0, +1, -] */
INTERNAL void output_begin(lua_State *L, Output *out);

INTERNAL void output_grow(Output *out, size_t more);

/* [-0, +0, v] */
INTERNAL void refuse_value(lua_State *L, const Step *step, const char *problem);

/* [-0, +0, m] Writes a Lua string's bytes as JSON. Returns whether they are valid UTF-8. */
INTERNAL bool put_quoted(Output *out, const unsigned char *bytes, size_t size);

/* [-0, +0, e] */
INTERNAL void put_string(Output *out, const Step *step, int value);
INTERNAL void put_number(Output *out, int value);

/* Returns the end of the text, with room after it. */
static inline char *reserve(Output *out, size_t size) {
  if (out->capacity - out->size <= size) output_grow(out, size);
  return out->bytes + out->size;
}

static inline void put(Output *out, const void *bytes, size_t size) {
  memcpy(reserve(out, size), bytes, size);
  out->size += size;
}

#define PUT(out, literal) put(out, literal, sizeof(literal) - 1)

#endif
