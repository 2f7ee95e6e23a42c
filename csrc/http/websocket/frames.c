#include "frames.h"

#include <openssl/rand.h>

/* A header begins with two bytes of these. A size that they cannot hold follows, then the mask. */
enum { LAST_BIT = 0x80, RESERVED_BITS = 0x70, OPCODE_BITS = 0x0f };
enum { MASK_BIT = 0x80, SIZE_BITS = 0x7f, SIZE_IN_2_BYTES = 126, SIZE_IN_8_BYTES = 127 };
#define START_SIZE 2
#define MASK_SIZE 4

#define MAX_CONTROL_SIZE 125

static int choose_size_bits(uint64_t size) {
  if (size < SIZE_IN_2_BYTES) return (int)size;
  return size <= UINT16_MAX ? SIZE_IN_2_BYTES : SIZE_IN_8_BYTES;
}

static size_t count_size_bytes(int size_bits) {
  if (size_bits < SIZE_IN_2_BYTES) return 0;
  return size_bits == SIZE_IN_2_BYTES ? 2 : 8;
}

static bool is_good_start(const uint8_t *header, bool must_be_masked) {
  int opcode = header[0] & OPCODE_BITS;
  if ((header[0] & RESERVED_BITS) || ((header[1] & MASK_BIT) != 0) != must_be_masked) return false;
  if (opcode < OPCODE_CLOSE) return opcode <= OPCODE_BINARY;
  return opcode <= OPCODE_PONG && (header[0] & LAST_BIT) &&
         (header[1] & SIZE_BITS) <= MAX_CONTROL_SIZE;
}

/* Tells whether the header has reached that size. */
static bool fill_header(Frame *frame, Span *input, size_t size) {
  size_t lacking = size > frame->header_size ? size - frame->header_size : 0;
  size_t count = lacking < input->size ? lacking : input->size;
  memcpy(frame->header + frame->header_size, input->at, count);
  frame->header_size = (uint8_t)(frame->header_size + count);
  *input = skip(*input, count);
  return count == lacking;
}

HeaderOutcome frame_read_header(Frame *frame, Span *input, bool must_be_masked) {
  const uint8_t *header = frame->header;
  if (!fill_header(frame, input, START_SIZE)) return HEADER_PART;
  if (!is_good_start(header, must_be_masked)) return HEADER_BAD;
  int size_bits = header[1] & SIZE_BITS;
  size_t size_end = START_SIZE + count_size_bytes(size_bits);
  if (!fill_header(frame, input, size_end + (must_be_masked ? MASK_SIZE : 0))) return HEADER_PART;
  uint64_t size = size_end == START_SIZE ? (uint64_t)size_bits : 0;
  for (size_t i = START_SIZE; i < size_end; i++) size = size << 8 | header[i];
  if (size > INT64_MAX || choose_size_bits(size) != size_bits) return HEADER_BAD;
  frame->header_size = 0;
  frame->opcode = header[0] & OPCODE_BITS;
  frame->is_last = header[0] & LAST_BIT;
  frame->mask = must_be_masked ? header + size_end : NULL;
  frame->size = size;
  frame->taken = 0;
  return HEADER_WHOLE;
}

/* The offset is that of these bytes in their payload. */
static void apply_mask(char *bytes, size_t size, const uint8_t *mask, uint64_t offset) {
  uint8_t masks[3 * MASK_SIZE];
  for (size_t at = 0; at < sizeof masks; at += MASK_SIZE) memcpy(masks + at, mask, MASK_SIZE);
  const uint8_t *turned = masks + offset % MASK_SIZE;
  uint64_t key = 0;
  memcpy(&key, turned, sizeof key);
  size_t at = 0;
  for (uint64_t word = 0; at + sizeof word <= size; at += sizeof word) {
    memcpy(&word, bytes + at, sizeof word);
    word ^= key;
    memcpy(bytes + at, &word, sizeof word);
  }
  for (; at < size; at++) bytes[at] = (char)(bytes[at] ^ turned[at % MASK_SIZE]);
}

void frame_unmask(Frame *frame, char *bytes, size_t size) {
  if (frame->mask != NULL) apply_mask(bytes, size, frame->mask, frame->taken);
  frame->taken += size;
}

Span frame_format(lua_State *L, luaL_Buffer *buffer, int opcode, Span payload, bool is_masked) {
  char *start = luaL_buffinitsize(L, buffer, MAX_FRAME_HEADER_SIZE + payload.size);
  uint8_t *next = (uint8_t *)start;
  int size_bits = choose_size_bits(payload.size);
  *next++ = (uint8_t)(LAST_BIT | opcode);
  *next++ = (uint8_t)((is_masked ? MASK_BIT : 0) | size_bits);
  for (size_t left = count_size_bytes(size_bits); left > 0; left--)
    *next++ = (uint8_t)((uint64_t)payload.size >> 8 * (left - 1));
  char *body = memcpy(next + (is_masked ? MASK_SIZE : 0), payload.at, payload.size);
  if (is_masked) {
    errno = 0;
    if (RAND_bytes(next, MASK_SIZE) != 1) raise_failure(L, "OpenSSL has no random bytes");
    apply_mask(body, payload.size, next, 0);
  }
  return (Span){start, (size_t)(body - start) + payload.size};
}
