#include "runtime.h"

#include <string.h>

#include "repair_list.h"

/* A string, because an address would differ between two copies of the library in one process. */
static const char RUNTIME_KEY[] = "microtask.state";

Runtime *runtime_find(lua_State *L) {
  lua_getfield(L, LUA_REGISTRYINDEX, RUNTIME_KEY);
  Runtime *rt = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return rt;
}

void runtime_publish(lua_State *L, Runtime *rt) {
  push_root(L, rt, ROOT_RUNTIME);
  lua_setfield(L, LUA_REGISTRYINDEX, RUNTIME_KEY);
}

void push_weak_table(lua_State *L, const char *mode) {
  lua_newtable(L);
  lua_createtable(L, 0, 1);
  lua_pushstring(L, mode);
  lua_setfield(L, -2, "__mode");
  lua_setmetatable(L, -2);
}

void new_root_table(lua_State *L, const Runtime *rt, Root root, const char *mode) {
  if (mode != NULL)
    push_weak_table(L, mode);
  else
    lua_newtable(L);
  set_root(L, rt, root);
}

lua_State *new_root_stack(lua_State *L, const Runtime *rt, Root root, int slots) {
  lua_State *thread = lua_newthread(L);
  set_root(L, rt, root);
  if (!lua_checkstack(thread, slots)) luaL_error(L, "not enough memory");
  return thread;
}

void *push_object(lua_State *L, Runtime *rt, Type type, size_t size, int slots) {
  void *object = memset(lua_newuserdatauv(L, size, slots), 0, size);
  push_metatable(L, rt, type);
  lua_setmetatable(L, -2);
  return object;
}

void push_closure(lua_State *L, Runtime *rt, lua_CFunction function, int n) {
  lua_pushlightuserdata(L, rt);
  lua_insert(L, -(n + 1));
  lua_pushcclosure(L, function, n + 1);
}

bool is_callable(lua_State *L, Index value) {
  if (lua_type(L, value) == LUA_TFUNCTION) return true;
  if (luaL_getmetafield(L, value, "__call") == LUA_TNIL) return false;
  lua_pop(L, 1);
  return true;
}

/* Since Lua 5.4.4, `lua_gc` refuses every request from inside a finalizer. */
bool in_finalizer(lua_State *L) {
  return lua_gc(L, LUA_GCISRUNNING) < 0;
}

/* A later runtime counts itself before it runs, so only the first ever reads `first_runtime`. */
static SharedInt runtimes_made;
static Runtime *first_runtime;

Runtime *runtime_if_alone(void) {
  return shared_load(&runtimes_made) == 1 ? first_runtime : NULL;
}

Runtime *runtime_new(lua_State *L, size_t size) {
  Runtime *rt = memset(lua_newuserdatauv(L, size, 0), 0, size);
  if (shared_load(&runtimes_made) < 2 && shared_add(&runtimes_made, 1) == 0) first_runtime = rt;
  for (Root root = 0; root < MAX_ROOTS; root++) {
    lua_pushboolean(L, false);
    rt->roots[root] = luaL_ref(L, LUA_REGISTRYINDEX);
  }
  set_root(L, rt, ROOT_RUNTIME);
  for (Type type = 0; type < MAX_TYPES; type++) {
    lua_newtable(L);
    rt->metatable_addresses[type] = lua_topointer(L, -1);
    rt->metatables[type] = luaL_ref(L, LUA_REGISTRYINDEX);
  }
  rt->repairs = new_root_stack(L, rt, ROOT_REPAIRS, MAX_REPAIRS + 1);
  lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
  rt->main_thread = lua_tothread(L, -1);
  lua_pop(L, 1);
  return rt;
}

bool is_runtime_function(lua_State *L, const Runtime *rt, Index function) {
  if (lua_getupvalue(L, function, 1) == NULL) return false;
  bool is_own = lua_touserdata(L, -1) == rt;
  lua_pop(L, 1);
  return is_own;
}
