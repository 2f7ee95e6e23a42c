/* The executable's own `mt_open`, which its workers call too: it offers what the file holds. */
#include <string.h>
#include <sys/auxv.h>

#include "../include/microtask.h"
#include "executable.h"

int luaopen_lpeg(lua_State *L);
int luaopen_luv(lua_State *L);
int luaopen_microtask_http_encoder(lua_State *L);
int luaopen_microtask_http_nghttp2(lua_State *L);
int luaopen_microtask_http_wire(lua_State *L);
int luaopen_microtask_io_curl(lua_State *L);
int luaopen_microtask_io_fields(lua_State *L);
int luaopen_microtask_io_openssl(lua_State *L);
int luaopen_microtask_io_posix(lua_State *L);
int luaopen_microtask_io_codec(lua_State *L);
int luaopen_microtask_worker_threads(lua_State *L);

static const luaL_Reg LINKED_MODULES[] = {
    {"lpeg", luaopen_lpeg},
    {"luv", luaopen_luv},
    {"microtask.core", luaopen_microtask_core},
    {"microtask.http.encoder", luaopen_microtask_http_encoder},
    {"microtask.http.nghttp2", luaopen_microtask_http_nghttp2},
    {"microtask.http.wire", luaopen_microtask_http_wire},
    {"microtask.io.curl", luaopen_microtask_io_curl},
    {"microtask.io.fields", luaopen_microtask_io_fields},
    {"microtask.io.openssl", luaopen_microtask_io_openssl},
    {"microtask.io.posix", luaopen_microtask_io_posix},
    {"microtask.io.codec", luaopen_microtask_io_codec},
    {"microtask.worker.threads", luaopen_microtask_worker_threads},
    {NULL, NULL}};

/* [-0, +0, m] `name` is a place on the stack. */
static Entry find_entry(lua_State *L, const char *kind, int name) {
  if (lua_type(L, name) != LUA_TSTRING) return (Entry){NULL, 0};
  Entry entry = archive_find(lua_pushfstring(L, "%s%s", kind, lua_tostring(L, name)));
  lua_pop(L, 1);
  return entry;
}

static int index_embedded(lua_State *L) {
  Entry file = find_entry(L, "", 2);
  if (file.bytes == NULL) return 0;
  lua_pushlstring(L, file.bytes, file.size);
  return 1;
}

/* [-0, +(0|2), e] If the archive has the module, pushes its file's name and then its loader. */
static bool push_module(lua_State *L, int name) {
  Entry entry = find_entry(L, "[label]", name);
  if (entry.bytes == NULL) return false;
  const char *label = lua_pushlstring(L, entry.bytes, entry.size);
  Entry code = find_entry(L, "[lua]", name);
  if (code.bytes == NULL) {
    lua_pushfstring(L, "%s.so", lua_tostring(L, name));
    push_packed_function(L, find_entry(L, "[c]", name), lua_tostring(L, name), label);
  } else {
    lua_pushstring(L, label + strlen("@"));
    if (luaL_loadbufferx(L, code.bytes, code.size, label, "bt") != LUA_OK) lua_error(L);
  }
  lua_remove(L, -3);
  return true;
}

/* Under the command, modules come this way, so that the searchers stay as programs know them. */
static int index_preload(lua_State *L) {
  return push_module(L, 2) ? 1 : 0;
}

/* [-1, +0, m] */
static void set_index(lua_State *L, lua_CFunction index) {
  lua_createtable(L, 0, 1);
  lua_pushcfunction(L, index);
  lua_setfield(L, -2, "__index");
  lua_setmetatable(L, -2);
  lua_pop(L, 1);
}

static int search_archive(lua_State *L) {
  if (!push_module(L, 1)) {
    lua_pushliteral(L, "it is not in this program; give it to microtask build as --module");
    return 1;
  }
  lua_insert(L, -2);
  return 2;
}

/*
 * [-0, +0, m] Puts the archive in the place of the disk. Lua's own searchers have `package` as an
 * upvalue, and all but the first read files.
 */
static void replace_file_searchers(lua_State *L) {
  lua_getglobal(L, "package");
  lua_pushliteral(L, "");
  lua_setfield(L, -2, "path");
  lua_pushliteral(L, "");
  lua_setfield(L, -2, "cpath");
  lua_getfield(L, -1, "searchers");
  int searchers = lua_gettop(L);
  lua_Integer kept = 1;
  for (lua_Integer i = 2; lua_rawgeti(L, searchers, i) != LUA_TNIL; i++) {
    lua_pushnil(L);
    lua_rawseti(L, searchers, i);
    if (lua_getupvalue(L, -1, 1) == NULL) lua_rawseti(L, searchers, ++kept);
    lua_settop(L, searchers);
  }
  lua_pushcfunction(L, search_archive);
  lua_rawseti(L, searchers, kept + 1);
  lua_settop(L, searchers - 2);
}

void mt_open(lua_State *L) {
  int top = lua_gettop(L);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
  luaL_setfuncs(L, LINKED_MODULES, 0);
  if (is_built_program())
    replace_file_searchers(L);
  else
    set_index(L, index_preload);

  luaopen_microtask_core(L);
  lua_getfield(L, -1, "modules");
  lua_getfield(L, -1, "embedded");
  set_index(L, index_embedded);
  lua_getfield(L, -1, "shared");
  lua_pushstring(L, (const char *)getauxval(AT_EXECFN)); /* NOLINT(performance-no-int-to-ptr) */
  lua_setfield(L, -2, "executable");
  lua_settop(L, top);
}
