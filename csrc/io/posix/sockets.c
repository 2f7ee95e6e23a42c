/* Writing to a socket, passing on what has been read from one, and looking at its state without
 * reading it. */
#include <errno.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "posix.h"

/* More than a socket's buffer holds, so only a peer that never stops can reach it. */
#define MOST_DISCARDED ((lua_Integer)64 * 1024 * 1024)

static int posix_send(lua_State *L) {
  size_t size = 0;
  const char *bytes = luaL_checklstring(L, 2, &size);
  ssize_t count = send(check_int(L, 1), bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (count < 0 && !must_try_later()) return fail_with_errno(L);
  lua_pushinteger(L, count < 0 ? 0 : count);
  return 1;
}

/* The upvalues of a callback for luv's `read_start`. */
enum { READ_SOCKET = 1, READ_READER, READ_RECEIVE, READ_END, READ_FAIL };

/* [-0, +(0|1), -] Calls one of those with the socket, the reader and a value. */
static bool tell_of_input(lua_State *L, int function, int value) {
  lua_pushvalue(L, lua_upvalueindex(function));
  if (function != READ_RECEIVE) lua_pushvalue(L, lua_upvalueindex(READ_SOCKET));
  lua_pushvalue(L, lua_upvalueindex(READ_READER));
  lua_pushvalue(L, value);
  return lua_pcall(L, function == READ_RECEIVE ? 2 : 3, 0, 0) == LUA_OK;
}

/* luv ends the process if a callback raises. */
static int pass_input_on(lua_State *L) {
  enum { MESSAGE = 1, CHUNK, RAISED };
  if (lua_gettop(L) != CHUNK) lua_settop(L, CHUNK);
  bool is_taken = lua_toboolean(L, CHUNK) ? tell_of_input(L, READ_RECEIVE, CHUNK)
                                          : tell_of_input(L, READ_END, MESSAGE);
  if (!is_taken) tell_of_input(L, READ_FAIL, RAISED);
  return 0;
}

static int posix_new_read_callback(lua_State *L) {
  lua_settop(L, READ_FAIL);
  lua_pushcclosure(L, pass_input_on, READ_FAIL);
  return 1;
}

static int posix_discard_input(lua_State *L) {
  int descriptor = check_int(L, 1);
  char bytes[16 * 1024];
  lua_Integer total = 0;
  ssize_t count = 0;
  do {
    count = recv(descriptor, bytes, sizeof bytes, MSG_DONTWAIT);
    total += count > 0 ? count : 0;
  } while (count > 0 && total < MOST_DISCARDED);
  lua_pushboolean(L, count == 0 || (count < 0 && errno != EAGAIN));
  lua_pushinteger(L, total);
  return 2;
}

static int posix_count_output(lua_State *L) {
  int descriptor = check_int(L, 1);
  int unacknowledged = 0;
  int unsent = 0;
  if (ioctl(descriptor, SIOCOUTQ, &unacknowledged) == 0 && unacknowledged > 0)
    ioctl(descriptor, SIOCOUTQNSD, &unsent);
  lua_pushinteger(L, unacknowledged);
  lua_pushinteger(L, unsent);
  return 2;
}

static int posix_reset_on_close(lua_State *L) {
  struct linger linger = {.l_onoff = lua_toboolean(L, 2), .l_linger = 0};
  setsockopt(check_int(L, 1), SOL_SOCKET, SO_LINGER, &linger, sizeof linger);
  return 0;
}

static int posix_find_hang_up(lua_State *L) {
  struct pollfd socket = {.fd = check_int(L, 1), .events = POLLRDHUP};
  if (poll(&socket, 1, 0) <= 0) return 0;
  lua_pushstring(L, (socket.revents & POLLERR) != 0 ? "reset" : "end");
  return 1;
}

void define_sockets(lua_State *L) {
  static const luaL_Reg functions[] = {{"send", posix_send},
                                       {"newReadCallback", posix_new_read_callback},
                                       {"discardInput", posix_discard_input},
                                       {"countOutput", posix_count_output},
                                       {"resetOnClose", posix_reset_on_close},
                                       {"findHangUp", posix_find_hang_up},
                                       {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
}
