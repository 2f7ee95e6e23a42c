/*
 * Messages on their way to the program. One goes to the inbox if a `receive` waits, and otherwise
 * to the queue. The inbox gives it back if that `receive` is cancelled or abandoned, so none is
 * lost.
 *
 * The queue is a table, in which each message is followed by its kind. An empty one is dropped.
 */
#include "flow.h"

/* About what a message takes beside its bytes, so that empty ones count too. */
#define OVERHEAD_WEIGHT 128

/* [-0, +1, m] Stores the message and the kind that are on top. */
static void store_message(lua_State *L, Flow *flow, lua_Integer place) {
  if (lua_getiuservalue(L, FLOW, FLOW_QUEUE) == LUA_TNIL) {
    lua_createtable(L, 2, 0);
    lua_copy(L, -1, -2);
    lua_setiuservalue(L, FLOW, FLOW_QUEUE);
  }
  for (int i = 0; i < 2; i++) {
    lua_pushvalue(L, i - 3);
    lua_rawseti(L, -2, place + i + 1);
  }
  flow->weight += lua_rawlen(L, -3) + OVERHEAD_WEIGHT;
}

/* [-0, +3, -] Takes the oldest message. Pushes the queue, the message and its kind. */
static void take_oldest(lua_State *L, Flow *flow) {
  lua_getiuservalue(L, FLOW, FLOW_QUEUE);
  for (int i = 1; i <= 2; i++) {
    lua_rawgeti(L, -i, ++flow->queue_start);
    lua_pushnil(L);
    lua_rawseti(L, -i - 2, flow->queue_start);
  }
  flow->weight -= lua_rawlen(L, -2) + OVERHEAD_WEIGHT;
  if (flow->weight > 0) return;
  flow->queue_start = flow->queue_end = 0;
  lua_pushnil(L);
  lua_setiuservalue(L, FLOW, FLOW_QUEUE);
}

/* [-0, +1, e] Tells whether the inbox has taken the message on top. */
static bool post_message(lua_State *L, int opcode) {
  lua_getiuservalue(L, FLOW, FLOW_POST);
  lua_getiuservalue(L, FLOW, FLOW_INBOX);
  lua_pushvalue(L, -3);
  PUSH_KIND(L, opcode);
  lua_call(L, 3, 1);
  return lua_toboolean(L, -1);
}

void queue_add(lua_State *L, Flow *flow, int opcode) {
  int message = lua_gettop(L);
  if (flow->has_ended) return;
  if (flow->weight >= MAX_WAITING_WEIGHT && flow->is_unwanted) {
    call_part(L, FLOW_LINK, "onOverflow", 0, 0);
  } else if (flow->weight == 0 && post_message(L, opcode)) {
    flow->has_posted = true;
  } else {
    lua_settop(L, message);
    PUSH_KIND(L, opcode);
    store_message(L, flow, flow->queue_end);
    flow->queue_end += 2;
  }
}

/* The inbox's `onCancel`. */
int flow_put_back(lua_State *L) {
  enum { KIND = 3 };
  if (lua_isnoneornil(L, ARGUMENT)) return 0;
  const char *kind = lua_tostring(L, KIND);
  bool is_text = kind != NULL && strcmp(kind, "text") == 0;
  Flow *flow = check_flow(L);
  lua_pushvalue(L, ARGUMENT);
  PUSH_KIND(L, is_text ? OPCODE_TEXT : OPCODE_BINARY);
  store_message(L, flow, flow->queue_start - 2);
  flow->queue_start -= 2;
  return 0;
}

/* [-0, +?, e] A `receive` of a scope that is cancelled does not wait, and must take nothing. */
static void deliver_oldest(lua_State *L, Flow *flow) {
  call_part(L, FLOW_INBOX, "peek", 0, 1);
  if (lua_isnil(L, -1)) return;
  take_oldest(L, flow);
  call_part(L, FLOW_INBOX, "resolve", 2, 0);
}

/* [-0, +?, e] */
static void note_demand(lua_State *L, Flow *flow) {
  flow->receive_count++;
  if (flow->has_ended || !test_part(L, FLOW_LINK, "isFlowing"))
    call_part(L, FLOW_LINK, "onDemand", 0, 0);
}

/* [-0, +?, e] Settles a `receive` that has just begun, if it need not wait. */
static void serve_receive(lua_State *L, Flow *flow) {
  if (flow->weight > 0)
    deliver_oldest(L, flow);
  else if (flow->has_ended)
    call_part(L, FLOW_LINK, "tellEnd", 0, 0);
}

int flow_take_message(lua_State *L) {
  Flow *flow = find_flow(L);
  if (flow == NULL) return 0;
  note_demand(L, flow);
  lua_getiuservalue(L, FLOW, FLOW_EXPECT);
  lua_getiuservalue(L, FLOW, FLOW_INBOX);
  lua_pushvalue(L, HOLDER);
  lua_call(L, 2, 1);
  if (lua_isnil(L, -1)) return 0;
  int promise = lua_gettop(L);
  flow->has_posted = false;
  serve_receive(L, flow);
  lua_settop(L, promise);
  return 1;
}

/* The inbox's `onRejoin`. */
int flow_rejoin(lua_State *L) {
  Flow *flow = check_flow(L);
  flow->has_posted = false;
  note_demand(L, flow);
  serve_receive(L, flow);
  return 0;
}
