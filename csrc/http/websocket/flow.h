/*
 * The flow of messages through an open WebSocket. Every message goes through these functions: from
 * chunks to messages in `reading.c`, on to the program in `queue.c`, and out in `writing.c`. They
 * call the methods of `lua/microtask/http/websocket/link.lua` for whatever waits or ends.
 */
#ifndef MICROTASK_FLOW_H
#define MICROTASK_FLOW_H

#include "frames.h"

/* Input is paused once the messages that wait have this weight. */
#define MAX_WAITING_WEIGHT ((size_t)1024 * 1024)

/* `lua/microtask/http/types/wire.lua` describes the fields that Lua sees. */
typedef struct Flow {
  Frame frame;
  Pile pile; /* the message so far, and then any control frame that has come between its frames */
  uint64_t max_message_size;
  size_t weight;
  lua_Integer queue_start, queue_end, receive_count;
  lua_Number ping_interval_ms, quiet_ms;
  int descriptor;
  uint8_t opcode; /* of the message so far, or 0 between messages */
  bool is_client, is_reading, is_in_payload;
  bool has_heard; /* since the quiet time was last counted from zero */
  bool is_peer_gone, is_unwanted, has_ended, has_posted;
} Flow;

enum { FLOW_PILE = 1, FLOW_QUEUE, FLOW_LINK, FLOW_TRANSPORT, FLOW_INBOX, FLOW_POST, FLOW_EXPECT };

/* The stack of each function begins with these. The holder is a link or its socket. */
enum { HOLDER = 1, ARGUMENT, FLOW };

/* [-0, +?, e] Hands the message on top to the `receive` that waits, or else keeps it. */
INTERNAL void queue_add(lua_State *L, Flow *flow, int opcode);

/* The functions of `wire`. */
INTERNAL int flow_read(lua_State *L);
INTERNAL int flow_count_quiet(lua_State *L);
INTERNAL int flow_take_message(lua_State *L);
INTERNAL int flow_put_back(lua_State *L);
INTERNAL int flow_rejoin(lua_State *L);
INTERNAL int flow_format_frame(lua_State *L);
INTERNAL int flow_new_sender(lua_State *L);

/* Those have the two kinds of message as their upvalues, at the places of their opcodes. */
#define PUSH_KIND(L, opcode) lua_pushvalue(L, lua_upvalueindex(opcode))

/* [-?, +?, -] Sets up the stack, and gives NULL if the holder is none. Its item 0 is the flow. */
static inline Flow *find_flow(lua_State *L) {
  if (lua_gettop(L) != ARGUMENT) lua_settop(L, ARGUMENT);
  bool is_flow = lua_istable(L, HOLDER) && lua_rawgeti(L, HOLDER, 0) == LUA_TUSERDATA &&
                 lua_rawlen(L, FLOW) == sizeof(Flow);
  return is_flow ? lua_touserdata(L, FLOW) : NULL;
}

/* [-?, +?, v] */
static inline Flow *check_flow(lua_State *L) {
  Flow *flow = find_flow(L);
  luaL_argcheck(L, flow != NULL, HOLDER, "it is no link");
  return flow;
}

/* [-n, +results, e] Calls a method of one of the flow's user values, with the values on top. */
static inline void call_part(lua_State *L, int part, const char *name, int n, int results) {
  lua_getiuservalue(L, FLOW, part);
  lua_getfield(L, -1, name);
  lua_insert(L, -2);
  lua_rotate(L, -n - 2, 2);
  lua_call(L, n + 1, results);
}

/* [-0, +2, e] Pushes one of the flow's user values and its field, and tells whether that is true.
 */
static inline bool test_part(lua_State *L, int part, const char *name) {
  lua_getiuservalue(L, FLOW, part);
  lua_getfield(L, -1, name);
  return lua_toboolean(L, -1);
}

#endif
