/* What it takes to put one file in the place of another, with nothing changed but its bytes. */
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "posix.h"

/* The flags that `chattr` sets on a file that can still be written. */
#define CHOSEN_FLAGS                                                                               \
  (FS_SECRM_FL | FS_UNRM_FL | FS_COMPR_FL | FS_SYNC_FL | FS_NODUMP_FL | FS_NOATIME_FL | FS_NOCOW_FL)

typedef struct Scratch {
  char names[XATTR_LIST_MAX], wanted[XATTR_SIZE_MAX], present[XATTR_SIZE_MAX];
} Scratch;

/* These vouch for the old bytes, and a write in place would not keep them either. */
static bool describes_contents(const char *name) {
  return strcmp(name, "security.capability") == 0 || strcmp(name, "security.ima") == 0 ||
         strcmp(name, "security.evm") == 0;
}

/* A security label may be one that we cannot set, so an equal value is left as it is. */
static bool match_attribute(int from, int to, const char *name, Scratch *scratch) {
  ssize_t size = fgetxattr(from, name, scratch->wanted, XATTR_SIZE_MAX);
  if (size < 0) return errno == ENODATA && fremovexattr(to, name) == 0;
  bool is_equal = fgetxattr(to, name, scratch->present, XATTR_SIZE_MAX) == size &&
                  memcmp(scratch->wanted, scratch->present, (size_t)size) == 0;
  return is_equal || fsetxattr(to, name, scratch->wanted, (size_t)size, 0) == 0;
}

/* Makes the two files agree in each extended attribute that `listed` has. */
static bool match_attributes(int from, int to, int listed, Scratch *scratch) {
  ssize_t size = flistxattr(listed, scratch->names, XATTR_LIST_MAX);
  if (size < 0) return errno == ENOTSUP;
  for (const char *name = scratch->names; name < scratch->names + size; name += strlen(name) + 1) {
    if (!describes_contents(name) && !match_attribute(from, to, name, scratch)) return false;
  }
  return true;
}

static bool match_flags(int from, int to) {
  int wanted = 0;
  int present = 0;
  if (ioctl(from, FS_IOC_GETFLAGS, &wanted) != 0 || ioctl(to, FS_IOC_GETFLAGS, &present) != 0)
    return true;
  int flags = (present & ~CHOSEN_FLAGS) | (wanted & CHOSEN_FLAGS);
  return flags == present || ioctl(to, FS_IOC_SETFLAGS, &flags) == 0;
}

static bool match_owner(int from, int to) {
  struct stat wanted;
  struct stat present;
  if (fstat(from, &wanted) != 0 || fstat(to, &present) != 0) return false;
  bool is_equal = wanted.st_uid == present.st_uid && wanted.st_gid == present.st_gid;
  return is_equal || fchown(to, wanted.st_uid, wanted.st_gid) == 0;
}

/* An ACL is an extended attribute, and a new file may have inherited one that the old one lacks. */
static int posix_copy_attributes(lua_State *L) {
  int from = check_int(L, 1);
  int to = check_int(L, 2);
  bool has_any = flistxattr(from, NULL, 0) > 0 || flistxattr(to, NULL, 0) > 0;
  Scratch *scratch = has_any ? lua_newuserdatauv(L, sizeof(Scratch), 0) : NULL;
  if (!match_owner(from, to) || !match_flags(from, to)) return fail_with_errno(L);
  return push_outcome(L, !has_any || (match_attributes(from, to, to, scratch) &&
                                      match_attributes(from, to, from, scratch)));
}

static int posix_link(lua_State *L) {
  const char *path = luaL_checkstring(L, 2);
  const char *own_path = lua_pushfstring(L, "/proc/self/fd/%d", check_int(L, 1));
  return push_outcome(L, linkat(AT_FDCWD, own_path, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0);
}

static int posix_reserve(lua_State *L) {
  return push_outcome(L, fallocate(check_int(L, 1), 0, 0, luaL_checkinteger(L, 2)) == 0);
}

static int posix_regular_size(lua_State *L) {
  struct stat found;
  if (fstat(check_int(L, 1), &found) != 0) return fail_with_errno(L);
  if (!S_ISREG(found.st_mode)) return 0;
  lua_pushinteger(L, found.st_size);
  return 1;
}

void define_files(lua_State *L) {
  static const luaL_Reg functions[] = {{"copyAttributes", posix_copy_attributes},
                                       {"link", posix_link},
                                       {"regularSize", posix_regular_size},
                                       {"reserve", posix_reserve},
                                       {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
  lua_pushinteger(L, O_TMPFILE);
  lua_setfield(L, -2, "O_TMPFILE");
}
