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
  return frame->size > flow->max_message_size - flow->pile.size ? TOO_LARGE : 0;
}

/* [-0, +?, e] Acts on a whole message or control frame, of which the pile may hold the bytes. */
static void take_whole(lua_State *L, Flow *flow, Span whole, bool is_in_pile) {
  bool is_control = flow->frame.opcode >= OPCODE_CLOSE;
  int opcode = is_control ? flow->frame.opcode : flow->opcode;
  if (opcode == OPCODE_TEXT && !is_utf8(whole)) {
    fail_link(L, BAD_TEXT);
    return;
  }
  if (is_in_pile) flow->pile.size -= whole.size;
  lua_pushlstring(L, whole.at, whole.size);
  if (is_in_pile && flow->pile.size == 0) pile_clear(L, FLOW, &flow->pile);
  if (!is_control) {
    flow->opcode = 0;
    queue_add(L, flow, opcode);
  } else if (opcode == OPCODE_CLOSE) {
    call_part(L, FLOW_LINK, "onClose", 1, 0);
  } else {
    call_part(L, FLOW_LINK, opcode == OPCODE_PING ? "onPing" : "onPong", 1, 0);
  }
}

/* [-0, +?, e] A finalizer that runs as the pile grows may cut the link, which empties the pile. */
static void take_piece(lua_State *L, Flow *flow, Span piece) {
  Frame *frame = &flow->frame;
  Pile *pile = &flow->pile;
  bool is_last = frame->is_last && !flow->is_in_payload;
  size_t size = (frame->opcode >= OPCODE_CLOSE ? (size_t)frame->taken : pile->size) + piece.size;
  if (is_last && size == piece.size && size <= SMALL_MESSAGE_SIZE) {
    char bytes[SMALL_MESSAGE_SIZE];
    frame_unmask(frame, memcpy(bytes, piece.at, size), size);
    take_whole(L, flow, (Span){bytes, size}, false);
    return;
  }
  pile_add(L, FLOW, pile, piece);
  if (flow->is_peer_gone || size == 0) return;
  char *end = pile->bytes + pile->size;
  frame_unmask(frame, end - piece.size, piece.size);
  if (is_last) take_whole(L, flow, (Span){end - size, size}, true);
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
  take_piece(L, flow, piece);
}

/* A read that has run out of memory has taken bytes that it never gave, so none may follow it. */
int flow_read(lua_State *L) {
  Span chunk = check_span(L, ARGUMENT);
  Flow *flow = check_flow(L);
  if (flow->is_reading && !flow->is_peer_gone) return raise_no_memory(L);
  flow->is_reading = flow->has_heard = true;
  for (Span input = chunk; input.size > 0 && !flow->is_peer_gone; lua_settop(L, FLOW))
    read_frame(L, flow, &input);
  flow->is_reading = false;
  if (chunk.size < LARGE_CHUNK_SIZE && flow->weight < MAX_WAITING_WEIGHT) return 0;
  lua_pushinteger(L, (lua_Integer)chunk.size);
  call_part(L, FLOW_LINK, "checkRoom", 1, 0);
  return 0;
}

/* Input before a pause counts only once that is over, so the peer then has its whole time anew. */
int flow_count_quiet(lua_State *L) {
  lua_Number elapsed_ms = luaL_checknumber(L, ARGUMENT);
  Flow *flow = check_flow(L);
  if (flow->has_heard && test_part(L, FLOW_LINK, "isFlowing")) {
    flow->has_heard = false;
    flow->quiet_ms = 0;
  } else {
    flow->quiet_ms += elapsed_ms;
  }
  lua_pushboolean(L, flow->quiet_ms >= flow->ping_interval_ms);
  return 1;
}
