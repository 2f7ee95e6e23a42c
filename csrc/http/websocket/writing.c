/* Sending a message. What the system does not take at once is left to the link's `write`. */
#include <sys/socket.h>

#include "flow.h"

/* The upvalues of a sender, which are the arguments of `newSender`. */
enum { SENDER_OPCODE = 1, IS_CANCELLED, SPEND_BUDGET, WAIT_FOR_TURN, WRITTEN };

/* [-0, +1, e] */
static bool ask(lua_State *L, int upvalue) {
  lua_pushvalue(L, lua_upvalueindex(upvalue));
  lua_call(L, 0, 1);
  return lua_toboolean(L, -1);
}

/* [-0, +?, e] The end of the state closes a transport without a word to its link. */
static bool may_send_now(lua_State *L, const Flow *flow) {
  return flow->descriptor >= 0 && !ask(L, IS_CANCELLED) &&
         !test_part(L, FLOW_TRANSPORT, "isClosed");
}

static int push_span(lua_State *L) {
  const Span *span = lua_touserdata(L, 1);
  lua_pushlstring(L, span->at, span->size);
  return 1;
}

/* [-0, +1, e] Nothing can follow half of a frame, so if the rest cannot be kept the link is cut. */
static void write_later(lua_State *L, Span unsent, bool has_begun) {
  lua_pushvalue(L, HOLDER);
  lua_pushcfunction(L, push_span);
  lua_pushlightuserdata(L, &unsent);
  if (lua_pcall(L, 1, 1, 0) != LUA_OK) {
    if (has_begun) call_part(L, FLOW_LINK, "cut", 0, 0);
    lua_error(L);
  }
  call_part(L, FLOW_LINK, "write", 2, 1);
}

/* If sending fails, the link's writer will meet that failure again. */
static int send_message(lua_State *L) {
  const Flow *flow = find_flow(L);
  if (flow == NULL || lua_type(L, ARGUMENT) != LUA_TSTRING) return 0;
  Span payload = {0};
  payload.at = lua_tolstring(L, ARGUMENT, &payload.size);
  int opcode = (int)lua_tointeger(L, lua_upvalueindex(SENDER_OPCODE));
  if (opcode == OPCODE_TEXT && !is_utf8(payload)) return 0;
  luaL_Buffer buffer;
  Span frame = frame_format(L, &buffer, opcode, payload, flow->is_client);
  ssize_t count = 0;
  if (may_send_now(L, flow))
    count = send(flow->descriptor, frame.at, frame.size, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (count < (ssize_t)frame.size) {
    write_later(L, skip(frame, count > 0 ? (size_t)count : 0), count > 0);
  } else if (ask(L, SPEND_BUDGET)) {
    ask(L, WAIT_FOR_TURN);
  } else {
    lua_pushvalue(L, lua_upvalueindex(WRITTEN));
  }
  return 1;
}

int flow_new_sender(lua_State *L) {
  lua_settop(L, WRITTEN);
  lua_pushcclosure(L, send_message, WRITTEN);
  return 1;
}

int flow_format_frame(lua_State *L) {
  int opcode = (int)luaL_checkinteger(L, 1);
  luaL_Buffer buffer;
  Span frame = frame_format(L, &buffer, opcode, check_span(L, 2), lua_toboolean(L, 3));
  luaL_pushresultsize(&buffer, frame.size);
  return 1;
}
