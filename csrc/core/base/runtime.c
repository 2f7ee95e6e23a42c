#include "runtime.h"

#include <string.h>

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

void add_to_root_set(lua_State *L, const Runtime *rt, Root set, Index value) {
  push_root(L, rt, set);
  lua_pushvalue(L, value);
  lua_pushboolean(L, true);
  lua_rawset(L, -3);
  lua_pop(L, 1);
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

static void make_roots(lua_State *L, Runtime *rt) {
  static const struct {
    Root root;
    const char *mode;
  } tables[] = {
      {ROOT_READY_QUEUES, NULL},  {ROOT_GROWN_QUEUES, "k"},      {ROOT_REALMS, "v"},
      {ROOT_CLOSED_REALMS, NULL}, {ROOT_THREADS, "v"},           {ROOT_RAISED_IN_CALL, "k"},
      {ROOT_CAUGHT, "k"},         {ROOT_REJECTED, NULL},         {ROOT_HANDLED_LATE, NULL},
      {ROOT_GIVEN_UP, "k"},       {ROOT_RAISED_ELSEWHERE, "kv"}, {ROOT_STOPS, "k"},
      {ROOT_TICKETS, NULL},       {ROOT_CROWDED_SCOPES, "k"},    {ROOT_SPARE_TABLES, NULL},
      {ROOT_SITES, "k"},          {ROOT_TRACEBACKS, "k"},        {ROOT_SHIELDS, "k"},
      {ROOT_GRANTS, NULL},        {ROOT_GRANT_RECEIPTS, "v"},    {ROOT_SCRIPT_SCOPES, "k"},
      {ROOT_LOOSE_MEMBERS, "k"},
  };
  for (int root = 0; root < ROOT_COUNT; root++) {
    lua_pushboolean(L, false);
    rt->roots[root] = luaL_ref(L, LUA_REGISTRYINDEX);
  }
  for (size_t i = 0; i < sizeof tables / sizeof *tables; i++) {
    if (tables[i].mode)
      push_weak_table(L, tables[i].mode);
    else
      lua_newtable(L);
    set_root(L, rt, tables[i].root);
  }
  lua_pushliteral(L, "andThen");
  set_root(L, rt, ROOT_AND_THEN);
  lua_pushliteral(L, "__call");
  set_root(L, rt, ROOT_CALL);
  lua_pushliteral(L, "__index");
  set_root(L, rt, ROOT_INDEX);
}

static void make_metatables(lua_State *L, Runtime *rt) {
  for (int type = 0; type < TYPE_COUNT; type++) {
    lua_newtable(L);
    rt->metatable_addresses[type] = lua_topointer(L, -1);
    rt->metatables[type] = luaL_ref(L, LUA_REGISTRYINDEX);
  }
}

Runtime *runtime_new(lua_State *L, const Upcalls *upcalls) {
  Runtime *rt = lua_newuserdatauv(L, sizeof *rt, 0);
  *rt = (Runtime){.upcalls = upcalls, .starvation_jobs = 100000};
  make_roots(L, rt);
  set_root(L, rt, ROOT_RUNTIME);
  make_metatables(L, rt);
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
