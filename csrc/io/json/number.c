/* Floats as text. The C library rounds correctly, so it is asked for more digits until they do. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "json.h"

/*
 * Floats are twice as far apart above a power of two as below it. So the digits nearest to one may
 * read back as its lower neighbour, while those nearest to the middle of its interval do not.
 */
static bool try_digits(double value, int digits, char *text) {
  int exponent = 0;
  (void)snprintf(text, NUMBER_TEXT_SIZE, "%.*g", digits, value);
  if (strtod(text, NULL) == value) return true;
  if (fabs(frexp(value, &exponent)) != 0.5) return false;
  (void)snprintf(text, NUMBER_TEXT_SIZE, "%.*Lg", digits, value * (1 + DBL_EPSILON / 8.0L));
  return strtod(text, NULL) == value;
}

/* The locale's decimal point becomes a full stop, and an exponent loses its leading zero. */
static size_t tidy(const char *from, char *text) {
  size_t size = 0;
  for (const char *next = from; *next != '\0'; next++) {
    if (strchr("0123456789e+-", *next) == NULL) {
      if (size > 0 && text[size - 1] != '.') text[size++] = '.';
    } else if (*next != '0' || next - from < 2 || next[-2] != 'e') {
      text[size++] = *next;
    }
  }
  if (memchr(text, '.', size) == NULL && memchr(text, 'e', size) == NULL) {
    text[size++] = '.';
    text[size++] = '0';
  }
  return size;
}

/* Every text of this many digits reads back as itself. A subnormal has room for fewer. */
static int count_safe_digits(double value) {
  if (fabs(value) >= DBL_MIN) return DBL_DIG;
  return (int)log10(fmax(fabs(value) / DBL_TRUE_MIN, 10));
}

/* "%g" drops trailing zeros, so the first try also finds every shorter text. */
size_t format_float(double value, char text[NUMBER_TEXT_SIZE]) {
  char digits[NUMBER_TEXT_SIZE];
  int count = count_safe_digits(value);
  while (!try_digits(value, count, digits) && count < DBL_DECIMAL_DIG) count++;
  return tidy(digits, text);
}
