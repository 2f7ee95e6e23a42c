#include "../promise/combinators.h"
#include "../sync/channel.h"
#include "../sync/semaphore.h"
#include "bind.h"

static int lib_channel_new(lua_State *L) {
  double capacity = lua_isnoneornil(L, 1) ? 0 : check_count(L, ARGUMENT("Channel.new", 1));
  check_no_options(L, ARGUMENT("Channel.new", 2));
  channel_new(L, upvalue_runtime(L), capacity);
  return 1;
}

static int lib_channel_is(lua_State *L) {
  check_dot(L, "Channel.is");
  lua_pushboolean(L, object_push_state(L, upvalue_runtime(L), 1, TYPE_CHANNEL));
  return 1;
}

static int lib_channel_select(lua_State *L) {
  enum { LIST = 1, STATES, ITEM };
  Runtime *rt = upvalue_runtime(L);
  Argument list = ARGUMENT("Channel.select", LIST);
  check_no_options(L, ARGUMENT("Channel.select", 2));
  lua_settop(L, LIST);
  reserve_stack(L, 0);
  lua_Integer count = list_length(L, rt, LIST);
  if (count <= 0) refuse_because(L, list, count < 0 ? lua_tostring(L, -1) : "the list is empty");
  lua_newtable(L);
  for (lua_Integer i = 1; i <= count; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, LIST, i);
    if (!object_push_state(L, rt, ITEM, TYPE_CHANNEL)) {
      refuse_argument(L, (Argument){list.function, ITEM, LIST, NULL}, "Channel");
    }
    lua_rawseti(L, STATES, i);
  }
  channel_select(L, rt, STATES);
  return 1;
}

/* [-0, +1, v] Checks the arguments of a method that sends, and pushes the channel's state. */
static Index check_sending(lua_State *L, Runtime *rt, const char *method) {
  bool has_message = !lua_isnoneornil(L, 2);
  Index channel = check_self_object(L, rt, TYPE_CHANNEL, method);
  if (!has_message) refuse_because(L, METHOD_ARGUMENT(method, 2), "a channel cannot carry nil");
  return channel;
}

static int lib_channel_send(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  channel_send(L, rt, check_sending(L, rt, "send"), 2);
  return 1;
}

static int lib_channel_try_send(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  lua_pushboolean(L, channel_try_send(L, rt, check_sending(L, rt, "trySend"), 2));
  return 1;
}

static int lib_channel_try_receive(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  channel_try_receive(L, rt, check_self_object(L, rt, TYPE_CHANNEL, "tryReceive"));
  return 1;
}

static int lib_channel_length(lua_State *L) {
  lua_pushinteger(L, channel_size(L, check_self_object(L, upvalue_runtime(L), TYPE_CHANNEL, "#")));
  return 1;
}

static int lib_channel_receive(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_no_options(L, METHOD_ARGUMENT("receive", 2));
  channel_receive(L, rt, check_self_object(L, rt, TYPE_CHANNEL, "receive"));
  return 1;
}

static int lib_channel_close(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  reserve_stack(L, 0);
  channel_close(L, rt, check_self_object(L, rt, TYPE_CHANNEL, "close"));
  return 0;
}

/* [-0, +1, v] Pushes the state of the channel that is a driver's first argument. */
static Index check_channel(lua_State *L, Runtime *rt, const char *function) {
  lua_settop(L, 2);
  reserve_stack(L, 0);
  if (!object_push_state(L, rt, 1, TYPE_CHANNEL))
    refuse_argument(L, ARGUMENT(function, 1), "Channel");
  return lua_gettop(L);
}

static int lib_offer(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  Index channel = check_channel(L, rt, "offer");
  if (lua_isnil(L, 2)) refuse_because(L, ARGUMENT("offer", 2), "a channel cannot carry nil");
  channel_offer(L, rt, channel, 2);
  return 1;
}

static int lib_on_rejoin(lua_State *L) {
  Index channel = check_channel(L, upvalue_runtime(L), "onRejoin");
  check_callable(L, ARGUMENT("onRejoin", 2));
  channel_set_on_rejoin(L, channel, 2);
  return 0;
}

void bind_channel_feeding(lua_State *L, Runtime *rt) {
  static const luaL_Reg functions[] = {
      {"offer", lib_offer}, {"onRejoin", lib_on_rejoin}, {NULL, NULL}};
  add_functions(L, rt, functions);
}

static int lib_semaphore_new(lua_State *L) {
  check_no_options(L, ARGUMENT("Semaphore.new", 2));
  lua_settop(L, 1);
  semaphore_new(L, upvalue_runtime(L), check_count(L, ARGUMENT("Semaphore.new", 1)));
  return 1;
}

static int lib_semaphore_acquire(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_no_options(L, METHOD_ARGUMENT("acquire", 2));
  semaphore_acquire(L, rt, check_self_object(L, rt, TYPE_SEMAPHORE, "acquire"));
  return 1;
}

static int lib_permit_close(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  lua_settop(L, 1);
  if (!is_table_of_type(L, rt, 1, TYPE_PERMIT)) refuse_self(L, rt, TYPE_PERMIT, "close");
  permit_close(L, rt, 1);
  return 0;
}

void bind_channels(lua_State *L, Runtime *rt) {
  static const luaL_Reg channel_statics[] = {{"new", lib_channel_new},
                                             {"is", lib_channel_is},
                                             {"select", lib_channel_select},
                                             {NULL, NULL}};
  static const luaL_Reg channel[] = {
      {"send", lib_channel_send},        {"receive", lib_channel_receive},
      {"trySend", lib_channel_try_send}, {"tryReceive", lib_channel_try_receive},
      {"close", lib_channel_close},      {NULL, NULL}};
  static const luaL_Reg channel_meta[] = {
      {"__close", lib_channel_close}, {"__len", lib_channel_length}, {NULL, NULL}};
  static const luaL_Reg semaphore_statics[] = {{"new", lib_semaphore_new}, {NULL, NULL}};
  static const luaL_Reg semaphore[] = {{"acquire", lib_semaphore_acquire}, {NULL, NULL}};
  static const luaL_Reg permit[] = {{"close", lib_permit_close}, {NULL, NULL}};
  static const luaL_Reg permit_meta[] = {{"__close", lib_permit_close}, {NULL, NULL}};
  add_namespace(L, rt, "Channel", channel_statics);
  add_namespace(L, rt, "Semaphore", semaphore_statics);
  define_type(L, rt, TYPE_CHANNEL, "Channel", channel, channel_meta);
  define_type(L, rt, TYPE_SEMAPHORE, "Semaphore", semaphore, NULL);
  define_type(L, rt, TYPE_PERMIT, "Permit", permit, permit_meta);
}
