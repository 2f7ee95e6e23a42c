/* The text that is being read, and the values that hold no others. */
#ifndef MICROTASK_INPUT_H
#define MICROTASK_INPUT_H

#include "output.h"

/* The arguments of `decode`. */
enum { TEXT = 1, NULL_VALUE };

/* No token has a NUL, so the one at `end` stops every loop. */
typedef struct Input {
  lua_State *L;
  const unsigned char *at, *end;
  Output unescaped; /* the latest string that had an escape */
} Input;

/* [-0, +0, v] For a bad byte. One that could stand nowhere in a text has a complaint of its own. */
INTERNAL void refuse_byte(const Input *in, const unsigned char *at, const char *problem);

/* [-0, +0, v] For a token that is out of place. A fault inside the token is reported instead. */
INTERNAL void refuse_token(Input *in, const char *problem);

/* [-0, +1, e] */
INTERNAL void read_string(Input *in);
INTERNAL void read_scalar(Input *in);

#endif
