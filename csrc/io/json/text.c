/* The bytes of strings: checking, escaping and copying them, sixteen at a time where possible. */
#include "output.h"

#define BLOCK_SIZE 16

#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#define FIRST_SET_BYTE(word) (__builtin_clzll(word) / 8)
#else
#define FIRST_SET_BYTE(word) (__builtin_ctzll(word) / 8)
#endif

/* An operator applies to each byte, and a comparison sets all the bits of those that pass it. */
typedef unsigned char Block __attribute__((vector_size(BLOCK_SIZE)));
typedef signed char Flags __attribute__((vector_size(BLOCK_SIZE)));
typedef uint32_t Pieces __attribute__((vector_size(BLOCK_SIZE)));

/* The second byte's range rules out overlong forms, surrogates and all past U+10FFFF. */
size_t utf8_sequence_length(const unsigned char *bytes) {
  unsigned char first = bytes[0];
  size_t length = first < 0xE0 ? 2 : first < 0xF0 ? 3 : 4;
  if (first < 0xC2 || first > 0xF4) return 0;
  unsigned char least = first == 0xE0 ? 0xA0 : first == 0xF0 ? 0x90 : 0x80;
  unsigned char most = first == 0xED ? 0x9F : first == 0xF4 ? 0x8F : 0xBF;
  if (bytes[1] < least || bytes[1] > most) return 0;
  for (size_t i = 2; i < length; i++) {
    if ((bytes[i] & 0xC0) != 0x80) return 0;
  }
  return length;
}

static Block load_block(const unsigned char *at) {
  Block block;
  memcpy(&block, at, sizeof block);
  return block;
}

/* Gives BLOCK_SIZE if none is set. */
static int find_flag(Flags flags) {
  uint64_t words[2];
  memcpy(words, &flags, sizeof words);
  if (words[0] != 0) return FIRST_SET_BYTE(words[0]);
  return words[1] != 0 ? 8 + FIRST_SET_BYTE(words[1]) : BLOCK_SIZE;
}

static Flags flag_escapes(Block bytes) {
  return (bytes < ' ') | (bytes == '"') | (bytes == '\\');
}

/* The rules of `utf8_sequence_length`, as they bear on each byte given the three before it. */
static inline Flags flag_bad_utf8(const unsigned char *at) {
  Block bytes = load_block(at);
  Block before = load_block(at - 1);
  Flags must_continue =
      (before >= 0xC0) | (load_block(at - 2) >= 0xE0) | (load_block(at - 3) >= 0xF0);
  return (must_continue ^ ((bytes & 0xC0) == 0x80)) | ((bytes & 0xFE) == 0xC0) | (bytes >= 0xF5) |
         ((before == 0xE0) & (bytes <= 0x9F)) | ((before == 0xED) & (bytes >= 0xA0)) |
         ((before == 0xF0) & (bytes <= 0x8F)) | ((before == 0xF4) & (bytes >= 0x90));
}

/* Passes over whole characters, but maybe not all. Three bytes of valid text must come before. */
static const unsigned char *skip_blocks(const unsigned char *start, const unsigned char *end) {
  const unsigned char *at = start;
  for (; end - at >= BLOCK_SIZE; at += BLOCK_SIZE) {
    Flags bad = flag_bad_utf8(at);
    int count = find_flag(flag_escapes(load_block(at)) | bad);
    if (count == BLOCK_SIZE) continue;
    at += count;
    /* The usual end is a quote or a backslash after a whole character. */
    if (find_flag(bad) > count) return at;
    break;
  }
  /* The last character may be unfinished. */
  while (at > start && (at[-1] & 0xC0) == 0x80) at--;
  return at > start && at[-1] >= 0xC0 ? at - 1 : at;
}

/* Plain bytes are ASCII that needs no escape. */
static int count_plain(Block bytes) {
  return find_flag(flag_escapes(bytes) | (bytes >= 0x80));
}

static bool is_plain(unsigned char byte) {
  return byte >= ' ' && byte < 0x80 && byte != '"' && byte != '\\';
}

static inline const unsigned char *skip_ascii(const unsigned char *at, const unsigned char *end) {
  for (; end - at >= BLOCK_SIZE; at += BLOCK_SIZE) {
    int count = count_plain(load_block(at));
    if (count < BLOCK_SIZE) return at + count;
  }
  while (is_plain(*at)) at++;
  return at;
}

/* For a byte past ASCII. Blocks begin once there are three bytes for them to look back at. */
static const unsigned char *skip_utf8(const unsigned char *at, const unsigned char *end) {
  const unsigned char *start = at;
  while (*at >= 0x80) {
    size_t length = utf8_sequence_length(at);
    if (length == 0) break;
    at += length;
    if (at - start >= 3) at = skip_blocks(at, end);
    if (is_plain(*at)) at = skip_ascii(at, end);
  }
  return at;
}

inline const unsigned char *skip_text(const unsigned char *at, const unsigned char *end) {
  at = skip_ascii(at, end);
  return *at < 0x80 ? at : skip_utf8(at, end);
}

static bool is_utf8(const unsigned char *start, const unsigned char *end) {
  bool is_long = end - start >= 3 + BLOCK_SIZE;
  for (const unsigned char *at = start; at < (is_long ? start + 3 : end);) {
    size_t length = *at < 0x80 ? 1 : utf8_sequence_length(at);
    if (length == 0) return false;
    at += length;
  }
  if (!is_long) return true;
  /* The last block takes in the NUL, which shows up a character that is unfinished. */
  Flags bad = flag_bad_utf8(end + 1 - BLOCK_SIZE);
  for (const unsigned char *at = start + 3; end - at >= BLOCK_SIZE; at += BLOCK_SIZE)
    bad |= flag_bad_utf8(at);
  return find_flag(bad) == BLOCK_SIZE;
}

/* For a block at most. Returns all the bits that the bytes have. */
static inline unsigned put_bytewise(Output *out, const unsigned char *bytes, size_t size) {
  static const char LETTERS[256] = {['"'] = '"',  ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f',
                                    ['\n'] = 'n', ['\r'] = 'r',  ['\t'] = 't'};
  char *text = reserve(out, size * sizeof "\\u0000");
  unsigned bits = 0;
  for (size_t i = 0; i < size; i++) {
    unsigned char byte = bytes[i];
    bits |= byte;
    if (LETTERS[byte] != '\0') {
      *text++ = '\\';
      *text++ = LETTERS[byte];
    } else if (byte >= ' ') {
      *text++ = (char)byte;
    } else {
      for (const char *next = "\\u00"; *next != '\0'; next++) *text++ = *next;
      *text++ = "01"[byte / 16];
      *text++ = "0123456789abcdef"[byte % 16];
    }
  }
  out->size = text - out->bytes;
  return bits;
}

/* Four pieces, which may overlap, cover any length from 4 to 15 without a loop to mispredict. */
static bool put_short_string(Output *out, const unsigned char *bytes, size_t size) {
  if (size < 4 || size >= BLOCK_SIZE) return false;
  size_t second = size / 8 * 4;
  size_t offsets[] = {0, second, size - 4 - second, size - 4};
  char *text = reserve(out, size + 2);
  Pieces pieces = {0};
#pragma GCC unroll 4
  for (int i = 0; i < 4; i++) {
    uint32_t piece = 0;
    memcpy(&piece, bytes + offsets[i], sizeof piece);
    memcpy(text + 1 + offsets[i], &piece, sizeof piece);
    pieces[i] = piece;
  }
  if (count_plain((Block)pieces) < BLOCK_SIZE) return false;
  text[0] = text[size + 1] = '"';
  out->size += size + 2;
  return true;
}

inline bool put_quoted(Output *out, const unsigned char *bytes, size_t size) {
  if (put_short_string(out, bytes, size)) return true;
  Block bits = {0};
  size_t at = 0;
  PUT(out, "\"");
  for (; size - at >= BLOCK_SIZE; at += BLOCK_SIZE) {
    Block block = load_block(bytes + at);
    bits |= block;
    if (find_flag(flag_escapes(block)) == BLOCK_SIZE)
      put(out, bytes + at, BLOCK_SIZE);
    else
      put_bytewise(out, bytes + at, BLOCK_SIZE);
  }
  bits |= (unsigned char)put_bytewise(out, bytes + at, size - at);
  PUT(out, "\"");
  return find_flag(bits >= 0x80) == BLOCK_SIZE || is_utf8(bytes, bytes + size);
}
