/* The frames of RFC 6455, section 5: their headers and masks, and the text that they may carry. */
#ifndef MICROTASK_FRAMES_H
#define MICROTASK_FRAMES_H

#include "../wire.h"

#define MAX_FRAME_HEADER_SIZE 14

typedef enum Opcode {
  OPCODE_CONTINUATION = 0,
  OPCODE_TEXT = 1,
  OPCODE_BINARY = 2,
  OPCODE_CLOSE = 8, /* the first of the control frames */
  OPCODE_PING = 9,
  OPCODE_PONG = 10
} Opcode;

/* The frame that is arriving. */
typedef struct Frame {
  uint8_t header[MAX_FRAME_HEADER_SIZE];
  uint8_t header_size;  /* so far */
  uint8_t opcode;       /* this and the rest are known once the header is whole */
  bool is_last;         /* of its message */
  const uint8_t *mask;  /* in the header, or NULL */
  uint64_t size, taken; /* of its payload */
} Frame;

typedef enum HeaderOutcome { HEADER_PART, HEADER_WHOLE, HEADER_BAD } HeaderOutcome;

/* Takes from the input what the header lacks. Frames are masked only on their way to a server. */
INTERNAL HeaderOutcome frame_read_header(Frame *frame, Span *input, bool must_be_masked);

/* Unmasks the next bytes of the payload, and counts them as taken. */
INTERNAL void frame_unmask(Frame *frame, char *bytes, size_t size);

/* [-0, +1, v] Begins the buffer, and gives the frame that it then holds. */
INTERNAL Span frame_format(lua_State *L, luaL_Buffer *buffer, int opcode, Span payload,
                           bool is_masked);

/* Whether it is UTF-8, with no surrogate, overlong form, or code past U+10FFFF. */
INTERNAL bool is_utf8(Span text);

#endif
