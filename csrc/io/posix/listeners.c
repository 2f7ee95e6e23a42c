/* Accepting connections. libuv would accept on its own, and could not be made to pause. */
#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "posix.h"

static int return_status(lua_State *L, int status) {
  if (status != 0) return fail_with_errno(L);
  lua_pushboolean(L, true);
  return 1;
}

static int posix_reuse_port(lua_State *L) {
  return return_status(
      L, setsockopt(check_int(L, 1), SOL_SOCKET, SO_REUSEPORT, &(int){1}, sizeof(int)));
}

static int posix_listen(lua_State *L) {
  return return_status(L, listen(check_int(L, 1), check_int(L, 2)));
}

typedef union Peer {
  struct sockaddr any;
  struct sockaddr_in v4;
  struct sockaddr_in6 v6;
} Peer;

/* [-0, +(0|2), m] Pushes the host and the port, unless it is a Unix socket. */
static int push_peer(lua_State *L, const Peer *peer) {
  char host[INET6_ADDRSTRLEN];
  int family = peer->any.sa_family;
  if (family != AF_INET && family != AF_INET6) return 0;
  const void *bytes = family == AF_INET ? (const void *)&peer->v4.sin_addr : &peer->v6.sin6_addr;
  lua_pushstring(L, inet_ntop(family, bytes, host, sizeof host));
  lua_pushinteger(L, ntohs(family == AF_INET ? peer->v4.sin_port : peer->v6.sin6_port));
  return 2;
}

static int posix_accept(lua_State *L) {
  Peer peer = {0};
  socklen_t size = sizeof peer;
  int client = accept4(check_int(L, 1), &peer.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (client < 0) return must_try_later() || errno == ECONNABORTED ? 0 : fail_with_errno(L);
  lua_pushinteger(L, client);
  return 1 + push_peer(L, &peer);
}

void define_listeners(lua_State *L) {
  static const luaL_Reg functions[] = {{"reusePort", posix_reuse_port},
                                       {"listen", posix_listen},
                                       {"accept", posix_accept},
                                       {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
}
