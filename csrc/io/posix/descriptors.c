/*
 * Seeking, and using a descriptor that other processes share. libuv would make that non-blocking,
 * for them too. So here it stays as it is, and is used only when `poll` says that it is ready.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "posix.h"

#define READ_BYTES ((size_t)64 * 1024)
#define MOST_WRITTEN_AT_ONCE ((size_t)256 * 1024)

static int posix_seek(lua_State *L) {
  static const char *const NAMES[] = {"set", "cur", "end", NULL};
  static const int ORIGINS[] = {SEEK_SET, SEEK_CUR, SEEK_END};
  off_t position =
      lseek(check_int(L, 1), luaL_checkinteger(L, 3), ORIGINS[luaL_checkoption(L, 2, NULL, NAMES)]);
  return push_integer_result(L, position);
}

static int posix_stop_blocking(lua_State *L) {
  int descriptor = check_int(L, 1);
  int flags = fcntl(descriptor, F_GETFL);
  if ((flags & O_NONBLOCK) == 0) fcntl(descriptor, F_SETFL, flags | O_NONBLOCK);
  return 0;
}

/* libuv never closes a standard descriptor, so the copy must not be one. */
static int posix_copy_descriptor(lua_State *L) {
  return push_integer_result(L, fcntl(check_int(L, 1), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

/* [-0, +0, -] Gives whether the system has taken every descriptor of the table. */
static bool watch_each(lua_State *L, int interests, int watcher) {
  for (lua_pushnil(L); lua_next(L, interests); lua_pop(L, 1)) {
    const char *mode = lua_tostring(L, -1);
    struct epoll_event event = {.events = strchr(mode, 'r') != NULL ? EPOLLIN : 0};
    if (strchr(mode, 'w') != NULL) event.events |= EPOLLOUT;
    if (epoll_ctl(watcher, EPOLL_CTL_ADD, (int)lua_tointeger(L, -2), &event) != 0) {
      lua_pop(L, 2);
      return false;
    }
  }
  return true;
}

static int posix_new_watcher(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  int watcher = epoll_create1(EPOLL_CLOEXEC);
  if (watcher < 0) return fail_with_errno(L);
  if (watch_each(L, 1, watcher)) {
    lua_pushinteger(L, watcher);
    return 1;
  }
  int results = fail_with_errno(L);
  close(watcher);
  return results;
}

static bool is_ready(int descriptor, short events) {
  return poll(&(struct pollfd){.fd = descriptor, .events = events}, 1, 0) > 0;
}

static int posix_is_readable(lua_State *L) {
  lua_pushboolean(L, is_ready(check_int(L, 1), POLLIN));
  return 1;
}

static int posix_has_failed(lua_State *L) {
  struct pollfd polled = {.fd = check_int(L, 1)};
  lua_pushboolean(L, poll(&polled, 1, 0) > 0 && (polled.revents & POLLERR) != 0);
  return 1;
}

static int posix_read_ready(lua_State *L) {
  int descriptor = check_int(L, 1);
  luaL_Buffer bytes;
  if (!is_ready(descriptor, POLLIN)) return 0;
  ssize_t count = read(descriptor, luaL_buffinitsize(L, &bytes, READ_BYTES), READ_BYTES);
  if (count < 0) return must_try_later() ? 0 : fail_with_errno(L);
  luaL_pushresultsize(&bytes, (size_t)count);
  return 1;
}

/*
 * A closed output is known by the error flag of its stdio stream, since a socket causes the same
 * signal. Failing once more through that stream makes this write count as a `print` would.
 */
static int fail_to_write(lua_State *L, FILE *stream) {
  bool is_closed = errno == EPIPE;
  int results = fail_with_errno(L);
  if (is_closed && fputc('\n', stream) != EOF) (void)fflush(stream);
  return results;
}

/* A pipe that is ready has room for PIPE_BUF bytes, and a longer write might block. */
static int posix_write_ready(lua_State *L) {
  size_t size = 0;
  int descriptor = check_int(L, 1);
  FILE *stream = check_int(L, 2) == STDERR_FILENO ? stderr : stdout;
  const char *bytes = luaL_checklstring(L, 3, &size);
  size_t offset = (size_t)luaL_checkinteger(L, 4);
  size_t end = size - offset > MOST_WRITTEN_AT_ONCE ? offset + MOST_WRITTEN_AT_ONCE : size;
  if (offset == 0 && is_ready(descriptor, POLLOUT)) (void)fflush(stream);
  while (offset < end && is_ready(descriptor, POLLOUT)) {
    ssize_t count =
        write(descriptor, bytes + offset, end - offset < PIPE_BUF ? end - offset : PIPE_BUF);
    if (count < 0 && must_try_later()) break;
    if (count < 0) return fail_to_write(L, stream);
    offset += (size_t)count;
  }
  lua_pushinteger(L, (lua_Integer)offset);
  return 1;
}

void define_descriptors(lua_State *L) {
  static const luaL_Reg functions[] = {{"seek", posix_seek},
                                       {"stopBlocking", posix_stop_blocking},
                                       {"copyDescriptor", posix_copy_descriptor},
                                       {"newWatcher", posix_new_watcher},
                                       {"isReadable", posix_is_readable},
                                       {"hasFailed", posix_has_failed},
                                       {"readReady", posix_read_ready},
                                       {"writeReady", posix_write_ready},
                                       {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
}
