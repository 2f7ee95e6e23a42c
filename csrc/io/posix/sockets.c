/* Writing to a socket, and looking at its state without reading it. */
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
                                       {"discardInput", posix_discard_input},
                                       {"countOutput", posix_count_output},
                                       {"resetOnClose", posix_reset_on_close},
                                       {"findHangUp", posix_find_hang_up},
                                       {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
}
