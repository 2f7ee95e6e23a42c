/*
 * How the library's modules are loaded. Each `microtask.*` module is marked as library code before
 * it runs, and runs once in a state: busted empties `package.loaded` between files, but the runtime
 * and its descriptors stay, so the modules that own them must stay too.
 *
 * The loader is the metatable of `package.loaded`, and acts only for `require`. Unlike a searcher,
 * it still works when a host replaces or reorders `package.searchers`, and it sees the end of a
 * `require` that began before the core opened. A metatable that the host has put there is left
 * alone. The library then works, but its frames show in tracebacks.
 */
#include <string.h>

#include "../base/ledger.h"
#include "../base/library_code.h"
#include "../loop/poller.h"
#include "bind.h"

#define LOADERS_KEY "microtask.loaders"
#define KEPT_MODULES lua_upvalueindex(2)

/* These are luv's keys in the registry. */
#define LOOP_TYPE "uv_loop.meta"
#define CONTEXT_KEY "luv_context"

/* libuv aborts if it cannot open the first few, and reports a lack of any further ones. */
#define VITAL_DESCRIPTORS 4

/* The arguments of both metamethods. */
enum { LOADED_ARGUMENT = 1, NAME_ARGUMENT, MODULE_ARGUMENT };

static bool is_library_name(const char *name) {
  return strcmp(name, "microtask") == 0 || strncmp(name, "microtask.", strlen("microtask.")) == 0;
}

/* luv closes its loop when the table that it first gave out is collected, so it is kept too. */
static bool is_kept_name(const char *name) {
  return is_library_name(name) || strcmp(name, "luv") == 0;
}

/*
 * [-0, +0, -] Gives the name that a frame is loading, or "" if it is not one of Lua's `require`.
 * That function has the name in its first slot and `package.loaded` in its second. The global
 * `require` would not identify it, since a program may have wrapped that.
 */
static const char *name_being_required(lua_State *L, int level, Index loaded) {
  lua_Debug frame;
  if (!lua_getstack(L, level, &frame) || !lua_getinfo(L, "S", &frame)) return "";
  if (*frame.what != 'C') return "";
  int top = lua_gettop(L);
  bool is_require = lua_getlocal(L, &frame, 2) && lua_rawequal(L, -1, loaded) &&
                    lua_getlocal(L, &frame, 1) && lua_type(L, -1) == LUA_TSTRING;
  const char *name = is_require ? lua_tostring(L, -1) : "";
  lua_settop(L, top);
  return name;
}

/* [-0, +0, -] Whether `require` has called this metamethod, and for a module that is to be kept. */
static bool is_requiring_kept_module(lua_State *L) {
  return lua_type(L, NAME_ARGUMENT) == LUA_TSTRING &&
         is_kept_name(lua_tostring(L, NAME_ARGUMENT)) &&
         strcmp(name_being_required(L, 1, LOADED_ARGUMENT), lua_tostring(L, NAME_ARGUMENT)) == 0;
}

/* [-0, +0, m] Marks a module's code, and notes its loader for workers. */
static void adopt_loader(lua_State *L, Runtime *rt, const char *name, Index loader) {
  library_claim(L, rt, loader);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LOADERS_KEY);
  lua_pushvalue(L, loader);
  lua_setfield(L, -2, name);
  lua_pop(L, 1);
}

/* [-1, +2, e] Calls the searcher at the top, and gives whether it has found a loader. */
static bool call_searcher(lua_State *L, const char *name) {
  lua_pushstring(L, name);
  system_clear_error();
  lua_call(L, 1, 2);
  if (lua_isfunction(L, -2)) return true;
  /* Lua's searchers take any failure to open a file for its absence. */
  if (system_lacked_descriptors()) {
    luaL_error(L, "cannot load module '%s': too many open files", name);
  }
  return false;
}

/* [-0, +(0|2), e] */
static bool find_loader(lua_State *L, const char *name) {
  Index loader = lua_gettop(L) + 1;
  lua_getfield(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  if (lua_getfield(L, -1, "package") == LUA_TTABLE &&
      lua_getfield(L, -1, "searchers") == LUA_TTABLE) {
    for (int i = 1; lua_rawgeti(L, -1, i) != LUA_TNIL; i++, lua_pop(L, 2)) {
      if (!call_searcher(L, name)) continue;
      lua_rotate(L, loader, 2);
      lua_settop(L, loader + 1);
      return true;
    }
  }
  lua_settop(L, loader - 1);
  return false;
}

/*
 * [-0, +(0|2), e] Asks `package.searchers` for a module of the library's. If one has it, marks its
 * code and pushes its loader and the searcher's data.
 */
static bool search_and_adopt(lua_State *L, Runtime *rt, const char *name) {
  if (!find_loader(L, name)) return false;
  adopt_loader(L, rt, name, lua_gettop(L) - 1);
  return true;
}

/* [-0, +0, -] luv would finalize a loop that it failed to make, and use it at a second try. */
static void forget_failed_loop(lua_State *L) {
  if (lua_getfield(L, LUA_REGISTRYINDEX, LOOP_TYPE) == LUA_TTABLE) {
    lua_pushnil(L);
    lua_setfield(L, -2, "__gc");
    lua_pushnil(L);
    lua_setfield(L, LUA_REGISTRYINDEX, LOOP_TYPE);
    lua_pushnil(L);
    lua_setfield(L, LUA_REGISTRYINDEX, CONTEXT_KEY);
  }
  lua_pop(L, 1);
}

/*
 * [-3, +1, e] Calls luv's loader with its two arguments, and gives the module. luv 1.44 runs every
 * callback on the Lua thread that opened it. An async call's coroutine is soon suspended or freed,
 * so the main thread opens it. And it stays loaded, since each load takes a key for thread-local
 * data that it never gives back, and it aborts when none is left.
 */
static void open_luv(lua_State *L, const Runtime *rt) {
  if (!system_has_free_descriptors(VITAL_DESCRIPTORS))
    luaL_error(L, "cannot load module 'luv': too many open files");
  if (!lua_checkstack(rt->main_thread, LUA_MINSTACK)) luaL_error(L, "not enough memory");
  if (lua_iscfunction(L, -3)) system_keep_loaded(lua_topointer(L, -3));
  lua_xmove(L, rt->main_thread, 3);
  int status = lua_pcall(rt->main_thread, 2, 1, 0);
  lua_xmove(rt->main_thread, L, 1);
  if (status == LUA_OK) return;
  forget_failed_loop(L);
  lua_error(L);
}

/* [-0, +0, m] Sets `modules[name]` to the value at the top. */
static void store_module(lua_State *L, Index modules) {
  lua_pushvalue(L, NAME_ARGUMENT);
  lua_pushvalue(L, -2);
  lua_rawset(L, modules);
}

/* It has the arguments of `__index`. Returns the module, or nothing if no searcher has it. */
static int load_kept_module(lua_State *L) {
  Runtime *rt = runtime_find(L);
  const char *name = lua_tostring(L, NAME_ARGUMENT);
  bool is_luv = !is_library_name(name);
  if (is_luv ? !find_loader(L, name) : !search_and_adopt(L, rt, name)) return 0;
  lua_pushvalue(L, NAME_ARGUMENT);
  lua_insert(L, -2);
  if (is_luv)
    open_luv(L, rt);
  else
    lua_call(L, 2, 1);
  if (!lua_isnil(L, -1)) return 1;
  /* As with Lua's `require`, a module that returns nothing may have stored itself. */
  lua_pushvalue(L, NAME_ARGUMENT);
  if (lua_rawget(L, LOADED_ARGUMENT) == LUA_TNIL) lua_pushboolean(L, true);
  return 1;
}

/* [-0, +1, e] All realms share the module, so it counts against no memory limit. */
static void load_for_all_realms(lua_State *L, const Runtime *rt) {
  AccountId payer = ledger_suspend(rt);
  if (payer == 0) {
    if (load_kept_module(L) == 0) lua_pushnil(L);
    return;
  }
  lua_pushcfunction(L, load_kept_module);
  lua_pushvalue(L, LOADED_ARGUMENT);
  lua_pushvalue(L, NAME_ARGUMENT);
  int status = lua_pcall(L, 2, 1, 0);
  ledger_resume(rt, payer);
  if (status != LUA_OK) lua_error(L);
}

/* `__index`. When it gives nothing, `require` searches by itself and says where it has looked. */
static int provide_module(lua_State *L) {
  if (!is_requiring_kept_module(L)) return 0;
  bool is_luv = !is_library_name(lua_tostring(L, NAME_ARGUMENT));
  lua_pushvalue(L, NAME_ARGUMENT);
  if (lua_rawget(L, KEPT_MODULES) == LUA_TNIL) {
    load_for_all_realms(L, upvalue_runtime(L));
    if (lua_isnil(L, -1)) return 0;
    store_module(L, KEPT_MODULES);
  }
  store_module(L, LOADED_ARGUMENT);
  /* The poller is a module too, and by the first wait no descriptor may be free to read it. */
  if (is_luv) poller_find(L, upvalue_runtime(L));
  return 1;
}

/* `__newindex`. It sees the modules that were loading when the core opened. A stand-in that
 * a test has assigned is not kept. */
static int note_module(lua_State *L) {
  if (is_requiring_kept_module(L)) store_module(L, KEPT_MODULES);
  store_module(L, LOADED_ARGUMENT);
  return 0;
}

/* [-0, +0, m] */
static void adopt_loading_modules(lua_State *L, Runtime *rt, Index loaded) {
  lua_Debug frame;
  for (int level = 0; lua_getstack(L, level, &frame); level++) {
    const char *name = name_being_required(L, level + 1, loaded);
    if (!is_library_name(name)) continue;
    lua_getinfo(L, "f", &frame);
    adopt_loader(L, rt, name, lua_gettop(L));
    lua_pop(L, 1);
  }
}

/* [-0, +1, m] Pushes a table of the modules to keep that are loaded already. */
static void push_kept_modules(lua_State *L, Index loaded) {
  lua_newtable(L);
  for (lua_pushnil(L); lua_next(L, loaded); lua_pop(L, 1)) {
    if (lua_type(L, -2) != LUA_TSTRING || !is_kept_name(lua_tostring(L, -2))) continue;
    lua_pushvalue(L, -1);
    lua_setfield(L, -4, lua_tostring(L, -3));
  }
}

void loader_install(lua_State *L, Runtime *rt) {
  reserve_stack(L, 0);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  Index loaded = lua_gettop(L);
  adopt_loading_modules(L, rt, loaded);
  if (!lua_getmetatable(L, loaded)) {
    static const luaL_Reg metamethods[] = {
        {"__index", provide_module}, {"__newindex", note_module}, {NULL, NULL}};
    lua_newtable(L);
    lua_pushlightuserdata(L, rt);
    push_kept_modules(L, loaded);
    luaL_setfuncs(L, metamethods, 2);
    lua_setmetatable(L, loaded);
  }
  lua_settop(L, loaded - 1);
}

static int lib_claim(lua_State *L) {
  lua_Debug caller;
  if (!lua_getstack(L, 1, &caller)) return 0;
  lua_getinfo(L, "f", &caller);
  library_claim(L, upvalue_runtime(L), -1);
  return 0;
}

static int lib_search(lua_State *L) {
  return search_and_adopt(L, upvalue_runtime(L), luaL_checkstring(L, 1)) ? 2 : 0;
}

void bind_modules(lua_State *L, Runtime *rt) {
  static const luaL_Reg functions[] = {{"claim", lib_claim}, {"search", lib_search}, {NULL, NULL}};
  add_functions(L, rt, functions);
  lua_newtable(L);
  lua_setfield(L, -2, "shared");
  lua_newtable(L);
  lua_setfield(L, -2, "embedded");
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LOADERS_KEY);
  lua_setfield(L, -2, "loaders");
}
