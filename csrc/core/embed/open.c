/* `mt_open`: the library's Lua modules, served from memory. */
#include <string.h>

#include "../../include/microtask.h"
#include "../base/library_code.h"

#define FOLDER "[embedded]/"

int luaopen_microtask_worker_threads(lua_State *L);

typedef struct EmbeddedFile {
  const char *path;
  const unsigned char *bytes;
  size_t size;
} EmbeddedFile;

/* Made by cmake/embed.cmake. It defines EMBEDDED_FILES. */
#include "embedded_files.inc"

static int load_embedded_module(lua_State *L) {
  const EmbeddedFile *file = lua_touserdata(L, lua_upvalueindex(1));
  const char *name = lua_pushfstring(L, "@" FOLDER "%s", file->path);
  if (luaL_loadbufferx(L, (const char *)file->bytes, file->size, name, "bt") != LUA_OK) {
    return lua_error(L);
  }
  library_claim(L, runtime_find(L), -1);
  lua_call(L, 0, 1);
  return 1;
}

/* [-0, +0, m] */
static void offer_file(lua_State *L, const EmbeddedFile *file, Index preload, Index assets) {
  const char *extension = strrchr(file->path, '.');
  if (strcmp(extension, ".lua") == 0) {
    luaL_gsub(L, lua_pushlstring(L, file->path, (size_t)(extension - file->path)), "/", ".");
    lua_pushlightuserdata(L, (void *)file);
    lua_pushcclosure(L, load_embedded_module, 1);
    lua_settable(L, preload);
    lua_pop(L, 1);
  } else {
    lua_pushfstring(L, FOLDER "%s", file->path);
    lua_pushlstring(L, (const char *)file->bytes, file->size);
    lua_settable(L, assets);
  }
}

/* [-0, +0, v] Each library is known by one of its globals. */
static void check_libraries(lua_State *L) {
  static const char *const NEEDS[][2] = {{"base", "pcall"},      {"package", "require"},
                                         {"package", "package"}, {"string", "string"},
                                         {"table", "table"},     {"math", "math"}};
  for (size_t i = 0; i < sizeof NEEDS / sizeof *NEEDS; i++, lua_pop(L, 1)) {
    if (lua_getglobal(L, NEEDS[i][1]) != LUA_TNIL) continue;
    luaL_error(L, "mt_open needs Lua's '%s' library: open it first, as luaL_openlibs does",
               NEEDS[i][0]);
  }
}

void mt_open(lua_State *L) {
  reserve_stack(L, 0);
  check_libraries(L);
  lua_getglobal(L, "require");
  Index require = lua_gettop(L);
  Index preload = require + 1;
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
  lua_pushcfunction(L, luaopen_microtask_core);
  lua_setfield(L, preload, "microtask.core");
  lua_pushcfunction(L, luaopen_microtask_worker_threads);
  lua_setfield(L, preload, "microtask.worker.threads");

  luaopen_microtask_core(L);
  lua_getfield(L, -1, "modules");
  lua_getfield(L, -1, "embedded");
  for (const EmbeddedFile *file = EMBEDDED_FILES; file->path != NULL; file++) {
    offer_file(L, file, preload, lua_gettop(L));
  }

  lua_settop(L, require);
  lua_pushliteral(L, "microtask");
  lua_call(L, 1, 0);
}
