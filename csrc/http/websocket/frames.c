/*
 * WebSocket messages, on wslay's frames. Its layer of events would queue replies without bound, and
 * would answer a close before the handler has read what came first.
 */
#include <openssl/rand.h>
#include <wslay/wslay.h>

#include "../wire.h"

#define FRAMER_TYPE "microtask.http.Framer"
#define MAX_CONTROL_SIZE 125
#define MAX_FRAME_HEADER_SIZE 14

typedef struct Framer {
  wslay_frame_context_ptr wslay;
  bool is_client, is_reading;
  lua_Number max_message_size;
  Span input;
  char *output;
  uint64_t frame_size; /* so far */
  bool is_in_frame;
  uint8_t opcode; /* of the message so far, or 0 between messages */
  Pile message;
  char control[MAX_CONTROL_SIZE]; /* a control frame may come between a message's frames */
} Framer;

static ssize_t give_input(uint8_t *bytes, size_t most, int flags, void *data) {
  (void)flags;
  Span *input = &((Framer *)data)->input;
  size_t size = input->size < most ? input->size : most;
  if (size == 0) return -1;
  memcpy(bytes, input->at, size);
  *input = (Span){input->at + size, input->size - size};
  return (ssize_t)size;
}

static ssize_t take_output(const uint8_t *bytes, size_t size, int flags, void *data) {
  (void)flags;
  Framer *framer = data;
  memcpy(framer->output, bytes, size);
  framer->output += size;
  return (ssize_t)size;
}

static int make_mask(uint8_t *bytes, size_t size, void *data) {
  (void)data;
  return RAND_bytes(bytes, (int)size) == 1 ? 0 : -1;
}

static int wire_new_framer(lua_State *L) {
  static const struct wslay_frame_callbacks callbacks = {take_output, give_input, make_mask};
  Framer made = {.max_message_size = luaL_checknumber(L, 1), .is_client = lua_toboolean(L, 2)};
  Framer *framer = lua_newuserdatauv(L, sizeof *framer, 1);
  *framer = made;
  luaL_setmetatable(L, FRAMER_TYPE);
  if (wslay_frame_context_init(&framer->wslay, &callbacks, framer) == 0) return 1;
  framer->wslay = NULL;
  return raise_no_memory(L);
}

static Framer *check_framer(lua_State *L) {
  Framer *framer = check_object(L);
  luaL_argcheck(L, framer->wslay != NULL, 1, "it has been collected");
  return framer;
}

static int free_framer(lua_State *L) {
  Framer *framer = check_object(L);
  wslay_frame_context_free(framer->wslay);
  framer->wslay = NULL;
  return 0;
}

/* Gives the closing code that refuses a new frame, or else 0. */
static int judge_frame(const Framer *framer, const struct wslay_frame_iocb *frame) {
  if (frame->rsv != 0 || frame->mask == framer->is_client) return WSLAY_CODE_PROTOCOL_ERROR;
  if (wslay_is_ctrl_frame(frame->opcode)) {
    bool is_good = frame->opcode <= WSLAY_PONG && frame->payload_length <= MAX_CONTROL_SIZE;
    return is_good && frame->fin ? 0 : WSLAY_CODE_PROTOCOL_ERROR;
  }
  bool goes_on = frame->opcode == WSLAY_CONTINUATION_FRAME;
  if (frame->opcode > WSLAY_BINARY_FRAME || goes_on != (framer->opcode != 0))
    return WSLAY_CODE_PROTOCOL_ERROR;
  lua_Number size = (lua_Number)framer->message.size + (lua_Number)frame->payload_length;
  return size > framer->max_message_size ? WSLAY_CODE_MESSAGE_TOO_BIG : 0;
}

/* [-0, +(0|2), m] Pushes the opcode and the payload, if this part completes something. */
static bool take_part(lua_State *L, Framer *framer, const struct wslay_frame_iocb *frame) {
  Span part = {(const char *)frame->data, frame->data_length};
  uint64_t offset = framer->frame_size;
  framer->is_in_frame = offset + part.size < frame->payload_length;
  framer->frame_size = framer->is_in_frame ? offset + part.size : 0;
  if (wslay_is_ctrl_frame(frame->opcode)) {
    memcpy(framer->control + offset, part.at, part.size);
    if (framer->is_in_frame) return false;
    lua_pushinteger(L, frame->opcode);
    lua_pushlstring(L, framer->control, frame->payload_length);
    return true;
  }
  if (framer->opcode == 0) framer->opcode = frame->opcode;
  bool is_last = frame->fin && !framer->is_in_frame;
  if (!is_last || framer->message.size > 0) pile_add(L, 1, &framer->message, part);
  if (!is_last) return false;
  if (framer->message.size > 0) part = (Span){framer->message.bytes, framer->message.size};
  lua_pushinteger(L, framer->opcode);
  lua_pushlstring(L, part.at, part.size);
  if (framer->message.size > 0) pile_clear(L, 1, &framer->message);
  framer->opcode = 0;
  return true;
}

static int read_message(lua_State *L, void *object, Span input) {
  Framer *framer = object;
  framer->input = input;
  for (;;) {
    struct wslay_frame_iocb frame;
    ssize_t result = wslay_frame_recv(framer->wslay, &frame);
    if (result == WSLAY_ERR_WANT_READ && framer->input.size == 0) return 0;
    if (result == WSLAY_ERR_WANT_READ) continue;
    int code = result < 0 ? WSLAY_CODE_PROTOCOL_ERROR : 0;
    if (code == 0 && !framer->is_in_frame) code = judge_frame(framer, &frame);
    if (code != 0) {
      luaL_pushfail(L);
      lua_pushinteger(L, code);
      return 2;
    }
    if (take_part(L, framer, &frame)) break;
  }
  lua_pushinteger(L, framer->input.at - lua_tostring(L, 2));
  lua_insert(L, -3);
  return 3;
}

static int wire_read_message(lua_State *L) {
  Framer *framer = check_framer(L);
  return read_unless_cut_short(L, framer, &framer->is_reading, read_message);
}

static int wire_format_frame(lua_State *L) {
  Framer *framer = check_framer(L);
  Span payload = check_span(L, 3);
  struct wslay_frame_iocb frame = {.fin = 1,
                                   .opcode = (uint8_t)luaL_checkinteger(L, 2),
                                   .payload_length = payload.size,
                                   .mask = framer->is_client,
                                   .data = (const uint8_t *)payload.at,
                                   .data_length = payload.size};
  luaL_Buffer buffer;
  char *start = luaL_buffinitsize(L, &buffer, payload.size + MAX_FRAME_HEADER_SIZE);
  framer->output = start;
  errno = 0;
  if (wslay_frame_send(framer->wslay, &frame) != (ssize_t)payload.size)
    return raise_failure(L, "a WebSocket frame cannot be made");
  luaL_pushresultsize(&buffer, (size_t)(framer->output - start));
  return 1;
}

/* Most text is ASCII, and `utf8.len` takes far longer to accept it. */
static int wire_is_ascii(lua_State *L) {
  Span text = check_span(L, 1);
  uint64_t bits = 0;
  size_t at = 0;
  for (uint64_t word = 0; at + sizeof word <= text.size; at += sizeof word, bits |= word)
    memcpy(&word, text.at + at, sizeof word);
  for (; at < text.size; at++) bits |= (unsigned char)text.at[at];
  lua_pushboolean(L, (bits & UINT64_C(0x8080808080808080)) == 0);
  return 1;
}

void define_frames(lua_State *L) {
  static const luaL_Reg functions[] = {{"newFramer", wire_new_framer},
                                       {"readMessage", wire_read_message},
                                       {"formatFrame", wire_format_frame},
                                       {"isAscii", wire_is_ascii},
                                       {NULL, NULL}};
  luaL_newmetatable(L, FRAMER_TYPE);
  lua_pushvalue(L, -1);
  lua_pushcclosure(L, free_framer, 1);
  lua_setfield(L, -2, "__gc");
  luaL_setfuncs(L, functions, 1);
}
