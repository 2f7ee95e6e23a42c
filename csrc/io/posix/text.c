/* Cutting lines, asking whether more bytes would fit, and the words for an errno. */
#include <errno.h>
#include <string.h>

#include "posix.h"

static int posix_cut_line(lua_State *L) {
  size_t size = 0;
  const char *chunk = luaL_checklstring(L, 1, &size);
  size_t offset = (size_t)lua_tointeger(L, 2);
  const char *end = offset < size ? memchr(chunk + offset, '\n', size - offset - 1) : NULL;
  if (end == NULL) return 0;
  size_t length = (size_t)(end - chunk) - offset;
  if ((lua_Number)length > lua_tonumber(L, 3)) return 0;
  lua_pushlstring(L, chunk + offset, length - (length > 0 && end[-1] == '\r'));
  lua_pushinteger(L, (lua_Integer)length + 1);
  return 2;
}

/*
 * The block is never touched, so it costs no more than the allocator's bookkeeping. Its tag is one
 * that Lua never passes, and tells the core that no realm's memory limit applies.
 */
static int posix_has_room(lua_State *L) {
  lua_Integer size = luaL_checkinteger(L, 1);
  luaL_argcheck(L, size > 0, 1, "positive size expected");
  void *data = NULL;
  lua_Alloc allocate = lua_getallocf(L, &data);
  void *block = allocate(data, NULL, LUA_TLIGHTUSERDATA, (size_t)size);
  lua_pushboolean(L, block != NULL);
  if (block != NULL) allocate(data, block, (size_t)size, 0);
  return 1;
}

#define NAMED(number)                                                                              \
  { number, #number }

/* The list has the numbers that some version of libuv has no name for. */
static int posix_describe(lua_State *L) {
  static const struct {
    int number;
    const char *name;
  } NAMES[] = {NAMED(EBADMSG),      NAMED(ECHILD),      NAMED(EDEADLK),     NAMED(EDOM),
               NAMED(EDQUOT),       NAMED(EINPROGRESS), NAMED(EKEYEXPIRED), NAMED(ELIBBAD),
               NAMED(EMULTIHOP),    NAMED(ENETRESET),   NAMED(ENODATA),     NAMED(ENOEXEC),
               NAMED(ENOKEY),       NAMED(ENOLCK),      NAMED(ENOLINK),     NAMED(ENOMEDIUM),
               NAMED(EPFNOSUPPORT), NAMED(EREMOTE),     NAMED(ESTALE),      NAMED(ETIME),
               NAMED(ETOOMANYREFS), NAMED(EUCLEAN),     NAMED(EUNATCH),     NAMED(EUSERS)};
  int number = check_int(L, 1);
  const char *name = NULL;
  for (size_t i = 0; i < sizeof NAMES / sizeof *NAMES; i++) {
    if (NAMES[i].number == number) name = NAMES[i].name;
  }
  lua_pushstring(L, strerror(number));
  lua_pushstring(L, name);
  return 2;
}

void define_text(lua_State *L) {
  static const luaL_Reg functions[] = {{"cutLine", posix_cut_line},
                                       {"hasRoom", posix_has_room},
                                       {"describe", posix_describe},
                                       {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
}
