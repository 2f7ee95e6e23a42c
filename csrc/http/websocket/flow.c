/* Making a flow, and the fields of one that Lua sees. */
#include "flow.h"

/* [-0, +0, v] Gives the flag that the second argument names. */
static bool *check_flow_flag(lua_State *L, Flow *flow) {
  static const char *const NAMES[] = {"isClient", "isPeerGone", "isUnwanted",
                                      "hasEnded", "hasPosted",  NULL};
  bool *const flags[] = {&flow->is_client, &flow->is_peer_gone, &flow->is_unwanted,
                         &flow->has_ended, &flow->has_posted};
  return flags[luaL_checkoption(L, 2, NULL, NAMES)];
}

static int get_flow_field(lua_State *L) {
  Flow *flow = check_object(L);
  const char *name = luaL_checkstring(L, 2);
  if (strcmp(name, "isFull") == 0)
    lua_pushboolean(L, flow->weight >= MAX_WAITING_WEIGHT);
  else if (strcmp(name, "isEmpty") == 0)
    lua_pushboolean(L, flow->weight == 0);
  else if (strcmp(name, "receiveCount") == 0)
    lua_pushinteger(L, flow->receive_count);
  else if (strcmp(name, "pingIntervalMs") == 0)
    lua_pushnumber(L, flow->ping_interval_ms);
  else if (strcmp(name, "inbox") == 0)
    lua_getiuservalue(L, 1, FLOW_INBOX);
  else
    lua_pushboolean(L, *check_flow_flag(L, flow));
  return 1;
}

/* Once the peer has gone, what has come of a message is of no use, and may be large. */
static int set_flow_field(lua_State *L) {
  Flow *flow = check_object(L);
  if (strcmp(luaL_checkstring(L, 2), "descriptor") == 0)
    flow->descriptor = (int)luaL_optinteger(L, 3, -1);
  else
    *check_flow_flag(L, flow) = lua_toboolean(L, 3);
  if (flow->is_peer_gone) pile_clear(L, 1, &flow->pile);
  return 0;
}

/* The flow keeps the two methods of the inbox that each message needs, to save looking them up. */
static int wire_new_flow(lua_State *L) {
  enum { MAX_MESSAGE = 1, PING_INTERVAL, IS_CLIENT, LINK, TRANSPORT, INBOX, POST, EXPECT };
  lua_settop(L, INBOX);
  lua_getfield(L, INBOX, "post");
  lua_getfield(L, INBOX, "expect");
  Flow *flow = lua_newuserdatauv(L, sizeof *flow, FLOW_EXPECT);
  *flow = (Flow){.max_message_size = check_limit(L, MAX_MESSAGE),
                 .ping_interval_ms = luaL_checknumber(L, PING_INTERVAL),
                 .is_client = lua_toboolean(L, IS_CLIENT),
                 .has_heard = true,
                 .descriptor = -1};
  for (int argument = LINK; argument <= EXPECT; argument++) {
    lua_pushvalue(L, argument);
    lua_setiuservalue(L, -2, argument - LINK + FLOW_LINK);
  }
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_setmetatable(L, -2);
  return 1;
}

void define_flow(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"readFrames", flow_read},          {"takeMessage", flow_take_message},
      {"putBack", flow_put_back},         {"rejoin", flow_rejoin},
      {"formatFrame", flow_format_frame}, {"newSender", flow_new_sender},
      {"countQuiet", flow_count_quiet},   {NULL, NULL}};
  static const luaL_Reg metamethods[] = {
      {"__index", get_flow_field}, {"__newindex", set_flow_field}, {NULL, NULL}};
  lua_pushliteral(L, "text");
  lua_pushliteral(L, "binary");
  luaL_setfuncs(L, functions, 2);
  lua_newtable(L);
  lua_pushvalue(L, -1);
  luaL_setfuncs(L, metamethods, 1);
  lua_pushcclosure(L, wire_new_flow, 1);
  lua_setfield(L, -2, "newFlow");
}
