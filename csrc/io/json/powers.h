/* Arithmetic with the powers of ten. */
#ifndef MICROTASK_POWERS_H
#define MICROTASK_POWERS_H

#include <stdint.h>
#include <stdlib.h>

#include "json.h"

#define MAX_POWER 324

/* The layout of a float. */
#define FRACTION_BITS 52
#define HIDDEN_BIT (UINT64_C(1) << FRACTION_BITS)
#define EXPONENT_BIAS 1023

typedef struct Wide {
  uint64_t high, low;
} Wide;

/* [-0, +1, m] Makes what POWERS holds. */
INTERNAL void powers_push(lua_State *L);

/* The first 128 bits of 10^power, rounded down. */
static inline Wide power_of_ten(lua_State *L, int power) {
  return ((const Wide *)lua_touserdata(L, POWERS))[MAX_POWER + power];
}

/* As `floor`, but quicker, for a number that is above -2048. */
static inline int round_down(double number) {
  return (int)(number + 2048) - 2048;
}

/* The exponent of the first bit of 10^power. */
static inline int binary_exponent(int power) {
  return round_down(power * 3.321928094887362);
}

static inline Wide multiply_words(uint64_t a, uint64_t b) {
  uint64_t middle = (a >> 32) * (uint32_t)b + ((uint64_t)(uint32_t)a * (uint32_t)b >> 32);
  uint64_t other = (uint32_t)a * (b >> 32) + (uint32_t)middle;
  return (Wide){(a >> 32) * (b >> 32) + (middle >> 32) + (other >> 32), a * b};
}

/* The upper 128 bits of the 192 that the product has. */
static inline Wide multiply_wide(Wide a, uint64_t b) {
  Wide upper = multiply_words(a.high, b);
  uint64_t low = upper.low + multiply_words(a.low, b).high;
  return (Wide){upper.high + (low < upper.low), low};
}

#endif
