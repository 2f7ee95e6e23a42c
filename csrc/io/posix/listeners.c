/* Accepting connections. libuv would accept on its own, and could not be made to pause. */
#include <arpa/inet.h>
#include <netinet/in.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "posix.h"

static int posix_new_sharing_socket(lua_State *L) {
  int descriptor = socket(lua_toboolean(L, 1) ? AF_INET6 : AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (descriptor < 0) return fail_with_errno(L);
  if (setsockopt(descriptor, SOL_SOCKET, SO_REUSEPORT, &(int){1}, sizeof(int)) != 0) {
    int count = fail_with_errno(L);
    close(descriptor);
    return count;
  }
  lua_pushinteger(L, descriptor);
  return 1;
}

static int posix_listen(lua_State *L) {
  return push_outcome(L, listen(check_int(L, 1), check_int(L, 2)) == 0);
}

/*
 * A datagram socket is refused only by a file that no socket is bound to. A live server is of
 * another type, which is another error, and so it never sees a connection.
 */
static int posix_is_dead_socket(lua_State *L) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  strncpy(address.sun_path, luaL_checkstring(L, 1), sizeof address.sun_path - 1);
  struct stat file;
  if (lstat(address.sun_path, &file) != 0 || !S_ISSOCK(file.st_mode)) return 0;
  int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (probe < 0) return 0;
  int status = connect(probe, (struct sockaddr *)&address, sizeof address);
  lua_pushboolean(L, status != 0 && errno == ECONNREFUSED);
  close(probe);
  return 1;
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

/* [-0, +1, m] A name that is no file's begins with a NUL, for which tools show "@". */
static int push_path(lua_State *L, struct sockaddr_un *address, socklen_t size) {
  size_t path_size = size - offsetof(struct sockaddr_un, sun_path);
  if (path_size > sizeof address->sun_path) path_size = sizeof address->sun_path;
  if (address->sun_path[0] == '\0') address->sun_path[0] = '@';
  lua_pushlstring(L, address->sun_path, strnlen(address->sun_path, path_size));
  return 1;
}

static bool read_option(int descriptor, int name, int *value) {
  return getsockopt(descriptor, SOL_SOCKET, name, value, &(socklen_t){sizeof *value}) == 0;
}

static int posix_find_listening_address(lua_State *L) {
  int descriptor = check_int(L, 1), is_listening = 0, type = 0;
  union {
    Peer internet;
    struct sockaddr_un local;
  } own = {0};
  socklen_t size = sizeof own;
  if (!read_option(descriptor, SO_ACCEPTCONN, &is_listening) ||
      !read_option(descriptor, SO_TYPE, &type) ||
      getsockname(descriptor, &own.internet.any, &size) != 0)
    return fail_with_errno(L);
  if (!is_listening || type != SOCK_STREAM) return 0;
  if (own.local.sun_family == AF_UNIX) return push_path(L, &own.local, size);
  return push_peer(L, &own.internet);
}

void define_listeners(lua_State *L) {
  static const luaL_Reg functions[] = {{"newSharingSocket", posix_new_sharing_socket},
                                       {"listen", posix_listen},
                                       {"isDeadSocket", posix_is_dead_socket},
                                       {"findListeningAddress", posix_find_listening_address},
                                       {"accept", posix_accept},
                                       {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
}
