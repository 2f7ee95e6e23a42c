/* From the chunks that a transport gives to whole messages and control frames. */
#include "flow.h"

/* The closing codes for a peer's faults. */
enum { BAD_FRAME = 1002, BAD_TEXT = 1007, TOO_LARGE = 1009 };

/* A chunk of this size may be part of a message that takes all the memory there is. */
#define LARGE_CHUNK_SIZE 1024

/* A message up to this size that arrives in one piece needs no pile. */
#define SMALL_MESSAGE_SIZE 4096

/* [-0, +0, e] */
static void fail_link(lua_State *L, int code) {
  lua_pushinteger(L, code);
  call_part(L, FLOW_LINK, "onFault", 1, 0);
}

/* Gives the closing code that refuses the frame whose header has come, or else 0. */
static int begin_frame(Flow *flow) {
  const Frame *frame = &flow->frame;
  if (frame->opcode >= OPCODE_CLOSE) return 0;
  if ((frame->opcode == OPCODE_CONTINUATION) != (flow->opcode != 0)) return BAD_FRAME;
  if (flow->opcode == 0) flow->opcode = frame->opcode;
  return frame->size > flow->max_message_size - flow->message.size ? TOO_LARGE : 0;
}

/* [-0, +?, e] */
static void end_message(lua_State *L, Flow *flow, Span message) {
  int opcode = flow->opcode;
  bool is_good = opcode != OPCODE_TEXT || is_utf8(message);
  if (is_good) lua_pushlstring(L, message.at, message.size);
  if (flow->message.size > 0) pile_clear(L, FLOW, &flow->message);
  flow->opcode = 0;
  if (is_good)
    queue_add(L, flow, opcode);
  else
    fail_link(L, BAD_TEXT);
}

/* [-0, +?, e] */
static void take_message_piece(lua_State *L, Flow *flow, Span piece) {
  Pile *pile = &flow->message;
  bool is_last = flow->frame.is_last && !flow->is_in_payload;
  if (is_last && pile->size == 0 && piece.size <= SMALL_MESSAGE_SIZE) {
    char bytes[SMALL_MESSAGE_SIZE];
    frame_unmask(&flow->frame, memcpy(bytes, piece.at, piece.size), piece.size);
    end_message(L, flow, (Span){bytes, piece.size});
    return;
  }
  pile_add(L, FLOW, pile, piece);
  if (piece.size > 0) frame_unmask(&flow->frame, pile->bytes + pile->size - piece.size, piece.size);
  if (is_last) end_message(L, flow, (Span){pile->bytes, pile->size});
}

/* [-0, +0, e] */
static void take_control_piece(lua_State *L, Flow *flow, Span piece) {
  Frame *frame = &flow->frame;
  frame_unmask(frame, memcpy(flow->control + frame->taken, piece.at, piece.size), piece.size);
  if (flow->is_in_payload || frame->opcode == OPCODE_PONG) return;
  lua_pushlstring(L, flow->control, frame->size);
  call_part(L, FLOW_LINK, frame->opcode == OPCODE_PING ? "onPing" : "onClose", 1, 0);
}

/* [-0, +?, e] Takes as much of one frame as the input has. */
static void read_frame(lua_State *L, Flow *flow, Span *input) {
  Frame *frame = &flow->frame;
  if (!flow->is_in_payload) {
    HeaderOutcome outcome = frame_read_header(frame, input, !flow->is_client);
    if (outcome == HEADER_PART) return;
    int code = outcome == HEADER_BAD ? BAD_FRAME : begin_frame(flow);
    if (code != 0) {
      fail_link(L, code);
      return;
    }
  }
  uint64_t lacking = frame->size - frame->taken;
  flow->is_in_payload = lacking > input->size;
  Span piece = {input->at, flow->is_in_payload ? input->size : (size_t)lacking};
  *input = skip(*input, piece.size);
  if (frame->opcode >= OPCODE_CLOSE)
    take_control_piece(L, flow, piece);
  else
    take_message_piece(L, flow, piece);
}

/* A read that has run out of memory has taken bytes that it never gave, so none may follow it. */
int flow_read(lua_State *L) {
  Span chunk = check_span(L, ARGUMENT);
  Flow *flow = check_flow(L);
  if (flow->is_reading && !flow->is_peer_gone) return raise_no_memory(L);
  flow->is_reading = true;
  for (Span input = chunk; input.size > 0 && !flow->is_peer_gone; lua_settop(L, FLOW))
    read_frame(L, flow, &input);
  flow->is_reading = false;
  if (chunk.size < LARGE_CHUNK_SIZE && flow->weight < MAX_WAITING_WEIGHT) return 0;
  lua_pushinteger(L, (lua_Integer)chunk.size);
  call_part(L, FLOW_LINK, "checkRoom", 1, 0);
  return 0;
}
