/* Numbers as text. No locale has a say. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "powers.h"

/* Stands for digits * 10^power. */
typedef struct Decimal {
  uint64_t digits;
  int power;
} Decimal;

/* An inexact product is made odd, so it compares with even numbers as the exact one would. */
static uint64_t multiply_to_odd(Wide scale, uint64_t factor) {
  Wide product = multiply_wide(scale, factor);
  return product.high | (product.low != 0);
}

/*
 * Giulietti's Schubfach algorithm, for a positive float. The numbers that read back as it form an
 * interval, which a power of ten scales to a width from 1 to 10. A multiple of ten inside is then
 * the only one, and is shortest. Failing that, the nearest integer inside is. `least`, `exact` and
 * `most` count in quarters.
 */
static Decimal find_shortest(lua_State *L, double value) {
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  int biased = (int)(bits >> FRACTION_BITS);
  uint64_t significand = biased == 0 ? bits : bits % HIDDEN_BIT + HIDDEN_BIT;
  int exponent = (biased == 0 ? 1 : biased) - EXPONENT_BIAS - FRACTION_BITS;
  /* Floats are half as far apart below a power of two, which takes a quarter off the interval. */
  bool is_lopsided = significand == HIDDEN_BIT && biased > 1;
  int power = round_down(exponent * log10(2) + (is_lopsided ? log10(0.75) : 0));
  int shift = exponent + binary_exponent(-power) + 1;
  Wide scale = power_of_ten(L, -power);
  scale.low++; /* The algorithm needs it rounded up. No power has a low word that overflows. */
  /* A tie reads back as the even float, so the ends are no part of an odd one's interval. */
  uint64_t is_odd = significand % 2;
  uint64_t least = multiply_to_odd(scale, (4 * significand - 2 + is_lopsided) << shift) + is_odd;
  uint64_t exact = multiply_to_odd(scale, 4 * significand << shift);
  uint64_t most = multiply_to_odd(scale, (4 * significand + 2) << shift) - is_odd;
  if (most / 40 * 40 >= least) return (Decimal){most / 40, power + 1};
  uint64_t below = exact / 4;
  bool is_nearer_above = exact % 4 + below % 2 > 2;
  return (Decimal){below + (is_nearer_above || 4 * below < least), power};
}

static int count_digits(uint64_t number) {
  int count = 1;
  for (; number >= 10000; number /= 10000) count += 4;
  return count + (number >= 10) + (number >= 100) + (number >= 1000);
}

/* Writes the number's last `count` digits, with zeros for any that it lacks. Returns the rest. */
static uint64_t write_digits(char *text, uint64_t number, int count) {
  for (; count > 0; number /= 10) text[--count] = (char)('0' + number % 10);
  return number;
}

static char *write_whole(char *text, uint64_t number) {
  int count = count_digits(number);
  write_digits(text, number, count);
  return text + count;
}

/* Writes the number with a point before its last `places` digits, if there are to be any. */
static char *write_fixed(char *text, uint64_t number, int count, int places) {
  int whole = count > places ? count - places : 1;
  text[whole] = '.';
  write_digits(text, write_digits(text + whole + 1, number, places), whole);
  return text + whole + (places > 0) + places;
}

char *format_integer(char *text, lua_Integer value) {
  if (value < 0) *text++ = '-';
  return write_whole(text, value < 0 ? 0 - (uint64_t)value : (uint64_t)value);
}

/* The exponent appears where "%g" would have one, at a precision of at least 15 digits. */
char *format_float(lua_State *L, char *text, double value) {
  if (signbit(value)) *text++ = '-';
  if (value == 0) return write_fixed(text, 0, 1, 1);
  Decimal decimal = find_shortest(L, fabs(value));
  for (; decimal.digits % 10000 == 0; decimal.digits /= 10000) decimal.power += 4;
  for (; decimal.digits % 10 == 0; decimal.digits /= 10) decimal.power++;
  int count = count_digits(decimal.digits);
  int exponent = decimal.power + count - 1;
  if (exponent < -4 || (exponent >= DBL_DIG && decimal.power > 0)) {
    text = write_fixed(text, decimal.digits, count, count - 1);
    *text++ = 'e';
    *text++ = exponent < 0 ? '-' : '+';
    return write_whole(text, abs(exponent));
  }
  for (; decimal.power >= 0; decimal.power--, count++) decimal.digits *= 10;
  return write_fixed(text, decimal.digits, count, -decimal.power);
}

/*
 * After Eisel and Lemire. The product falls short of the exact one by less than 2 in its low word,
 * so both round alike unless they are next to the middle between two floats.
 */
bool find_nearest_float(lua_State *L, uint64_t digits, int64_t power, double *nearest) {
  *nearest = 0;
  if (digits == 0 || power < -MAX_POWER || power > MAX_POWER) return digits == 0;
  int zeros = __builtin_clzll(digits);
  Wide product = multiply_wide(power_of_ten(L, (int)power), digits << zeros);
  int dropped = 62 - FRACTION_BITS + (int)(product.high >> 63);
  uint64_t half = UINT64_C(1) << (dropped - 1);
  uint64_t rest = product.high & (2 * half - 1);
  int exponent = binary_exponent((int)power) - zeros + dropped + FRACTION_BITS + 1;
  if (rest == half ? product.low == 0 : rest == half - 1 && product.low == UINT64_MAX) return false;
  if (exponent <= -EXPONENT_BIAS || exponent > EXPONENT_BIAS) return false;
  /* Rounding up may carry into the exponent, as it should. */
  uint64_t bits =
      (exponent + EXPONENT_BIAS - 1) * HIDDEN_BIT + (product.high >> dropped) + (rest >= half);
  memcpy(nearest, &bits, sizeof bits);
  return true;
}
