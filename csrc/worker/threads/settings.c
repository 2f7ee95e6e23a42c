/*
 * What a worker gets from its maker as it starts: the two search paths, the name of its module, the
 * main script's folder, the maker's id for profiles, and the modules that it inherits. They cross
 * as a row of items, each a string or a C function. A module is two items, its name and then its
 * bytecode or its function.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "threads.h"

#include "../../include/microtask_module.h"

#define MODULE_GATHERER "microtask.base.worker_modules"
#define INHERITED_MODULES "microtask.worker.inherited"

/* The bytes of a string follow it. */
typedef struct Item {
  lua_CFunction function;
  size_t size;
} Item;

/* [-0, +0, -] Gives the size of a value as an item. With a message, also appends it to that. */
static size_t write_item(lua_State *L, int value, Message *message) {
  Item item = {lua_tocfunction(L, value), 0};
  const char *bytes = lua_type(L, value) == LUA_TSTRING ? lua_tolstring(L, value, &item.size) : "";
  if (message != NULL) {
    /* The maker's state would unload the function's library, though the worker might outlive it. */
    if (item.function != NULL) mt_find_api(L)->keep_loaded(lua_topointer(L, value));
    memcpy(message->bytes + message->size, &item, sizeof item);
    memcpy(message->bytes + message->size + sizeof item, bytes, item.size);
    message->size += sizeof item + item.size;
  }
  return sizeof item + item.size;
}

/* [-0, +0, -] The folder, the id and then the table of modules are at the top. */
static size_t write_settings(lua_State *L, int first, Message *message) {
  size_t size = 0;
  for (int text = first; text < first + 3; text++) size += write_item(L, text, message);
  size += write_item(L, -3, message);
  size += write_item(L, -2, message);
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
    size += write_item(L, -2, message);
    size += write_item(L, -1, message);
  }
  return size;
}

void settings_open(lua_State *L) {
  lua_getglobal(L, "require");
  lua_pushliteral(L, MODULE_GATHERER);
  lua_call(L, 1, 1);
  lua_setfield(L, LUA_REGISTRYINDEX, MODULE_GATHERER);
}

Message *settings_pack(lua_State *L, int first) {
  for (int text = first; text < first + 3; text++) luaL_checkstring(L, text);
  lua_getfield(L, LUA_REGISTRYINDEX, MODULE_GATHERER);
  lua_pushvalue(L, first + 2);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, INHERITED_MODULES);
  lua_call(L, 2, 3);
  Message *message = message_new(MESSAGE_CALL, 0, write_settings(L, first, NULL));
  if (message != NULL) write_settings(L, first, message);
  lua_pop(L, 3);
  return message;
}

/* [-0, +1, m] Gives the item after it. */
static const char *push_item(lua_State *L, const char *at) {
  Item item;
  memcpy(&item, at, sizeof item);
  if (item.function != NULL)
    lua_pushcfunction(L, item.function);
  else
    lua_pushlstring(L, at + sizeof item, item.size);
  return at + sizeof item + item.size;
}

/* The searcher that comes before those for files. */
static int search_inherited(lua_State *L) {
  const char *name = luaL_checkstring(L, 1);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, INHERITED_MODULES);
  int inherited = lua_gettop(L);
  int type = lua_getfield(L, inherited, name);
  errno = 0; /* for `report_lack_of_descriptors` */
  if (type == LUA_TNIL) return 0;
  if (type == LUA_TSTRING) {
    size_t size;
    const char *code = lua_tolstring(L, -1, &size);
    if (size == 0) {
      lua_pushliteral(L, "the maker's loader stays with it: it has upvalues, or is written in C");
      return 1;
    }
    if (luaL_loadbufferx(L, code, size, name, "b") != LUA_OK) return lua_error(L);
  }
  /* The core keeps the loaders of the library's modules, so their bytecode can go. */
  if (strncmp(name, "microtask.", strlen("microtask.")) == 0) {
    lua_pushnil(L);
    lua_setfield(L, inherited, name);
  }
  lua_pushliteral(L, ":maker:");
  return 2;
}

/* The searcher that comes after those for files, which take any failure to open for absence. */
static int report_lack_of_descriptors(lua_State *L) {
  if (errno != EMFILE && errno != ENFILE) return 0;
  return luaL_error(L, "cannot load module '%s': too many open files", lua_tostring(L, 1));
}

/* [-0, +0, m] The searchers are at the top. `package.preload` stays first. */
static void add_searchers(lua_State *L) {
  lua_Integer count = (lua_Integer)lua_rawlen(L, -1);
  for (lua_Integer i = count; i >= 2; i--) {
    lua_rawgeti(L, -1, i);
    lua_rawseti(L, -2, i + 1);
  }
  lua_pushcfunction(L, search_inherited);
  lua_rawseti(L, -2, 2);
  lua_pushcfunction(L, report_lack_of_descriptors);
  lua_rawseti(L, -2, count + 2);
}

void settings_apply(lua_State *L, Worker *worker) {
  const char *at = worker->settings->bytes, *end = at + worker->settings->size;
  lua_getglobal(L, "package");
  at = push_item(L, at);
  lua_setfield(L, -2, "path");
  at = push_item(L, at);
  lua_setfield(L, -2, "cpath");
  lua_getfield(L, -1, "searchers");
  add_searchers(L);
  lua_pop(L, 2);
  at = push_item(L, push_item(L, push_item(L, at)));
  luaL_getsubtable(L, LUA_REGISTRYINDEX, INHERITED_MODULES);
  while (at < end) {
    at = push_item(L, push_item(L, at));
    lua_rawset(L, -3);
  }
  lua_pop(L, 1);
  free(worker->settings);
  worker->settings = NULL;
}
