/* Telling whether a message of text is UTF-8. */
#include "frames.h"

/* Most text is ASCII, which can be passed over a word at a time. */
static size_t count_ascii(Span text) {
  size_t at = 0;
  for (uint64_t word = 0; at + sizeof word <= text.size; at += sizeof word) {
    memcpy(&word, text.at + at, sizeof word);
    if (word & UINT64_C(0x8080808080808080)) break;
  }
  while (at < text.size && (uint8_t)text.at[at] < 0x80) at++;
  return at;
}

/* Gives the size of the first character, which is not ASCII, or 0 if it is malformed. */
static size_t measure_character(Span text) {
  static const uint32_t LEAST_CODES[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
  const uint8_t *bytes = (const uint8_t *)text.at;
  size_t size = 2 + (size_t)(bytes[0] >= 0xe0) + (size_t)(bytes[0] >= 0xf0);
  if (bytes[0] < 0xc0 || bytes[0] >= 0xf8 || size > text.size) return 0;
  uint32_t code = bytes[0] & (0x7fU >> size);
  for (size_t i = 1; i < size; i++) {
    if ((bytes[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (bytes[i] & 0x3fU);
  }
  bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= LEAST_CODES[size] && code <= 0x10ffff && !is_surrogate ? size : 0;
}

bool is_utf8(Span text) {
  while (text.size > 0) {
    size_t size = (uint8_t)text.at[0] < 0x80 ? count_ascii(text) : measure_character(text);
    if (size == 0) return false;
    text = skip(text, size);
  }
  return true;
}
