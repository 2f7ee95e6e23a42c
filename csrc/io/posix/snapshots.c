/* The calls by which a server opens and reads a file on the loop's own thread. */
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "posix.h"

/* Opens a path only if the kernel has all of it in memory. Linux can do that from 5.12. */
static int open_cached(const char *path) {
#ifdef SYS_openat2
  /* This is `struct open_how` with RESOLVE_CACHED, which older headers lack. */
  const struct { uint64_t flags, mode, resolve; } how = {O_PATH | O_CLOEXEC, 0, 0x20};
  return (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
#else
  (void)path;
  errno = ENOSYS;
  return -1;
#endif
}

static int posix_is_cached(lua_State *L) {
  int descriptor = open_cached(luaL_checkstring(L, 1));
  lua_pushboolean(L, descriptor >= 0 || errno == ENOENT);
  if (descriptor >= 0) close(descriptor);
  return 1;
}

static void close_folder(int folder) {
  int number = errno;
  if (folder >= 0) close(folder);
  errno = number;
}

/* The type is looked at first, since merely opening a device or a FIFO can have an effect. */
static int open_regular(int folder, const char *name, bool follows_link) {
  struct stat found;
  if (fstatat(folder, name, &found, follows_link ? 0 : AT_SYMLINK_NOFOLLOW) != 0) return -1;
  if (!S_ISREG(found.st_mode)) {
    errno = S_ISDIR(found.st_mode) ? EISDIR : S_ISLNK(found.st_mode) ? ELOOP : ENXIO;
    return -1;
  }
  int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | (follows_link ? 0 : O_NOFOLLOW);
  return openat(folder, name, flags);
}

/* Each step starts from the descriptor of the last, so no link can be slipped in on the way. */
static int open_below(const char *root, char *path) {
  int folder = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
  for (char *slash = strchr(path, '/'); folder >= 0 && slash != NULL; slash = strchr(path, '/')) {
    *slash = '\0';
    int inner = openat(folder, path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    close_folder(folder);
    folder = inner;
    path = slash + 1;
  }
  int descriptor = folder >= 0 ? open_regular(folder, path, false) : -1;
  close_folder(folder);
  return descriptor;
}

static int posix_open_regular(lua_State *L) {
  size_t size = 0;
  const char *path = luaL_checklstring(L, 1, &size);
  const char *root = luaL_optstring(L, 2, NULL);
  char copy[PATH_MAX];
  if (size >= sizeof copy) {
    errno = ENAMETOOLONG;
    return fail_with_errno(L);
  }
  memcpy(copy, path, size + 1);
  int descriptor = root != NULL ? open_below(root, copy) : open_regular(AT_FDCWD, path, true);
  return push_integer_result(L, descriptor);
}

/* Times past the year 2262 wrap around, and can still be compared for equality. */
static void push_nanoseconds(lua_State *L, struct timespec time) {
  lua_Unsigned nanoseconds = (lua_Unsigned)time.tv_sec * 1000000000U + (lua_Unsigned)time.tv_nsec;
  lua_pushinteger(L, (lua_Integer)nanoseconds);
}

/* luv's `fs_fstat` makes five tables for this. */
static int posix_stamp_file(lua_State *L) {
  struct stat found;
  if (fstat(check_int(L, 1), &found) != 0) return fail_with_errno(L);
  if (!S_ISREG(found.st_mode)) {
    errno = ENXIO;
    return fail_with_errno(L);
  }
  lua_pushinteger(L, found.st_size);
  push_nanoseconds(L, found.st_mtim);
  push_nanoseconds(L, found.st_ctim);
  lua_pushinteger(L, (lua_Integer)found.st_ino);
  return 4;
}

/* Some file systems, such as tmpfs and overlayfs, cannot tell whether a read would wait. */
static int posix_read_cached(lua_State *L) {
  int descriptor = check_int(L, 1);
  off_t offset = luaL_checkinteger(L, 2);
  size_t size = (size_t)luaL_checkinteger(L, 3);
  luaL_Buffer buffer;
  struct iovec room = {luaL_buffinitsize(L, &buffer, size), size};
  ssize_t count = preadv2(descriptor, &room, 1, offset, RWF_NOWAIT);
  if (count < 0 && errno == EOPNOTSUPP) count = pread(descriptor, room.iov_base, size, offset);
  if (count != (ssize_t)size) return 0;
  luaL_pushresultsize(&buffer, size);
  return 1;
}

void define_snapshots(lua_State *L) {
  static const luaL_Reg functions[] = {{"isCached", posix_is_cached},
                                       {"openRegular", posix_open_regular},
                                       {"readCached", posix_read_cached},
                                       {"stampFile", posix_stamp_file},
                                       {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
}
