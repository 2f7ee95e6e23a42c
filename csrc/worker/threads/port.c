/* A state's port of a channel: the userdata, the module's functions for it, and ringing its loop.
 */
#include <stdlib.h>

#include "channel.h"

#define PORTS "microtask.worker.ports" /* the state's, weakly, by channel */
#define PORT_LISTENER "microtask.worker.portListener"

/* Those of every state that have ever waited, since a worker that is stopped must lose its own. */
static Port *listed_ports;

static Port *test_port(lua_State *L, int value) {
  if (lua_type(L, value) != LUA_TUSERDATA || !lua_getmetatable(L, value)) return NULL;
  bool is_port = lua_rawequal(L, -1, PORT_METATABLE);
  lua_pop(L, 1);
  return is_port ? *(Port **)lua_touserdata(L, value) : NULL;
}

/* Only another object's finalizer can come upon a port that has been released. */
static Port *check_port(lua_State *L) {
  Port *port = test_port(L, 1);
  if (port == NULL) luaL_error(L, "the channel has been collected");
  return port;
}

/* The channel is only a key here, since it may have been freed. */
static void tell_listener(lua_State *L, void *channel) {
  if (L == NULL) return;
  lua_getfield(L, LUA_REGISTRYINDEX, PORT_LISTENER);
  lua_getfield(L, LUA_REGISTRYINDEX, PORTS);
  if (lua_rawgetp(L, -1, channel) == LUA_TNIL) return;
  lua_remove(L, -2);
  Port *port = *(Port **)lua_touserdata(L, -1);
  workers_lock();
  port->is_rung = false;
  workers_unlock();
  lua_call(L, 1, 0);
}

/* One ring stands for all the news that comes before the loop answers it. */
void port_ring_locked(Port *port) {
  if (!port->is_rung) port->is_rung = mt_post(port->remote, tell_listener, port->channel);
}

/* [-0, +0, v] Comes before a wait. The remote is also what keeps the loop alive meanwhile. */
static Port *check_waiting_port(lua_State *L) {
  Port *port = check_port(L);
  if (port->remote != NULL) return port;
  mt_remote *remote = mt_remote_acquire(L);
  workers_lock();
  port->remote = remote;
  port->next = listed_ports;
  if (listed_ports != NULL) listed_ports->previous = port;
  listed_ports = port;
  workers_unlock();
  return port;
}

static void unlist_port_locked(const Port *port) {
  *(port->previous != NULL ? &port->previous->next : &listed_ports) = port->next;
  if (port->next != NULL) port->next->previous = port->previous;
}

void ports_evict_locked(const mt_remote *remote, Message **dropped) {
  for (Port *port = listed_ports; port != NULL; port = port->next) {
    if (port->remote == remote && !port->is_evicted) channel_leave_locked(port, dropped);
  }
}

static int release_port(lua_State *L) {
  Port **handle = lua_touserdata(L, 1);
  Port *port = *handle;
  Message *dropped = NULL;
  if (port == NULL) return 0;
  *handle = NULL;
  workers_lock();
  if (port->remote != NULL) {
    unlist_port_locked(port);
    channel_leave_locked(port, &dropped);
  }
  port->channel->port_count--;
  channel_collect_locked(port->channel, &dropped);
  workers_unlock();
  free_chain(dropped);
  if (port->remote != NULL) mt_remote_release(port->remote);
  free(port);
  return 0;
}

/* [-0, +1, m] With NULL it makes a channel too. */
static Port *push_new_port(lua_State *L, Channel *channel) {
  lua_getfield(L, LUA_REGISTRYINDEX, PORTS);
  Port **handle = lua_newuserdatauv(L, sizeof(Port *), 0);
  *handle = NULL;
  lua_pushvalue(L, PORT_METATABLE);
  lua_setmetatable(L, -2);
  Port *port = calloc(1, sizeof *port);
  if (port != NULL) port->channel = channel != NULL ? channel : calloc(1, sizeof *channel);
  if (port == NULL || port->channel == NULL) {
    free(port);
    luaL_error(L, "not enough memory");
    return NULL;
  }
  workers_lock();
  port->channel->port_count++;
  workers_unlock();
  *handle = port;
  lua_pushvalue(L, -1);
  lua_rawsetp(L, -3, port->channel);
  lua_remove(L, -2);
  return port;
}

void push_port(lua_State *L, Channel *channel) {
  lua_getfield(L, LUA_REGISTRYINDEX, PORTS);
  if (lua_rawgetp(L, -1, channel) == LUA_TNIL) {
    lua_pop(L, 1);
    push_new_port(L, channel);
  }
  lua_remove(L, -2);
}

Channel *test_channel(lua_State *L, int value) {
  const Port *port = test_port(L, value);
  return port != NULL ? port->channel : NULL;
}

static int ports_open_channel(lua_State *L) {
  double capacity = luaL_checknumber(L, 1);
  push_new_port(L, NULL)->channel->capacity = capacity;
  return 1;
}

static int ports_listen(lua_State *L) {
  lua_settop(L, 1);
  lua_setfield(L, LUA_REGISTRYINDEX, PORT_LISTENER);
  return 0;
}

static bool send_box(Port *port, Message **box, lua_Integer id) {
  workers_lock();
  bool is_taken = channel_send_locked(port, *box, id);
  workers_unlock();
  if (is_taken) *box = NULL;
  return is_taken;
}

static int ports_try_put(lua_State *L) {
  lua_settop(L, 2);
  Message **spare = push_spare_box(L);
  Port *port = check_port(L);
  lua_rotate(L, 1, -1);
  if (pack_values(L, 1, spare) != NULL) return 0;
  bool is_taken = send_box(port, spare, 0);
  lua_pushboolean(L, is_taken);
  if (is_taken) return 1;
  Message **box = push_box(L);
  *box = *spare;
  *spare = NULL;
  return 2;
}

static int ports_put(lua_State *L) {
  Port *port = check_waiting_port(L);
  lua_pushboolean(L, send_box(port, check_box(L, 2), luaL_checkinteger(L, 3)));
  return 1;
}

static int ports_unput(lua_State *L) {
  Port *port = check_port(L);
  lua_Integer id = luaL_checkinteger(L, 2);
  workers_lock();
  Message *message = channel_unsend_locked(port, id);
  workers_unlock();
  lua_pushboolean(L, message != NULL);
  message_free(message);
  return 1;
}

/* In these two the box is made first, so that a lack of memory for it loses no message. */
static int ports_take(lua_State *L) {
  Message **box = push_spare_box(L);
  Port *port = check_port(L);
  workers_lock();
  *box = channel_take_locked(port);
  workers_unlock();
  lua_replace(L, 1);
  if (*box == NULL) return 0;
  int count = unpack_values(L, *box);
  message_free(*box);
  *box = NULL;
  return count;
}

static int ports_borrow(lua_State *L) {
  Message **box = push_box(L);
  Port *port = check_port(L);
  workers_lock();
  *box = channel_borrow_locked(port);
  workers_unlock();
  return *box != NULL ? 1 : 0;
}

static int ports_end_loan(lua_State *L) {
  Port *port = check_port(L);
  Message **box = check_box(L, 2);
  Message *unwanted = lua_toboolean(L, 3) ? NULL : *box;
  if (unwanted != NULL) *box = NULL;
  workers_lock();
  channel_end_loan_locked(port, unwanted);
  workers_unlock();
  discard_box(L, 2);
  return 0;
}

static int ports_wait(lua_State *L) {
  Port *port = check_waiting_port(L);
  lua_Integer id = luaL_checkinteger(L, 2);
  Message *ticket = message_new(MESSAGE_CALL, 0, 0);
  if (ticket == NULL) return luaL_error(L, "not enough memory");
  workers_lock();
  channel_wait_locked(port, ticket, id);
  workers_unlock();
  return 0;
}

static int ports_unwait(lua_State *L) {
  Port *port = check_port(L);
  lua_Integer id = luaL_checkinteger(L, 2);
  workers_lock();
  channel_unwait_locked(port, id);
  workers_unlock();
  return 0;
}

static int ports_ring(lua_State *L) {
  Port *port = check_waiting_port(L);
  workers_lock();
  port_ring_locked(port);
  workers_unlock();
  return 0;
}

static int ports_close_channel(lua_State *L) {
  Port *port = check_port(L);
  Message *dropped = NULL;
  workers_lock();
  channel_close_locked(port, &dropped);
  workers_unlock();
  free_chain(dropped);
  return 0;
}

static int ports_look(lua_State *L) {
  const Port *port = check_port(L);
  workers_lock();
  lua_pushboolean(L, port->mail.first != NULL);
  lua_pushboolean(L, port->channel->has_ended);
  lua_pushboolean(L, port->channel->is_closed);
  lua_pushinteger(L, port->sent_id);
  lua_pushinteger(L, (lua_Integer)port->channel->queue.count);
  workers_unlock();
  return 5;
}

static int ports_count_bytes(lua_State *L) {
  lua_pushinteger(L, (lua_Integer)channels_count_bytes());
  return 1;
}

const luaL_Reg *ports_list_functions(void) {
  static const luaL_Reg functions[] = {{"openChannel", ports_open_channel},
                                       {"closeChannel", ports_close_channel},
                                       {"listenToPorts", ports_listen},
                                       {"tryPut", ports_try_put},
                                       {"put", ports_put},
                                       {"unput", ports_unput},
                                       {"take", ports_take},
                                       {"wait", ports_wait},
                                       {"unwait", ports_unwait},
                                       {"borrow", ports_borrow},
                                       {"endLoan", ports_end_loan},
                                       {"ring", ports_ring},
                                       {"look", ports_look},
                                       {"countQueuedBytes", ports_count_bytes},
                                       {NULL, NULL}};
  return functions;
}

void ports_open(lua_State *L) {
  lua_createtable(L, 0, 1);
  lua_pushcfunction(L, release_port);
  lua_setfield(L, -2, "__gc");
  luaL_getsubtable(L, LUA_REGISTRYINDEX, PORTS);
  lua_createtable(L, 0, 1);
  lua_pushliteral(L, "v");
  lua_setfield(L, -2, "__mode");
  lua_setmetatable(L, -2);
  lua_pop(L, 1);
}
