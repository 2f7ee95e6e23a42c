#include "../sync/group.h"
#include "bind.h"

static int lib_group(lua_State *L) {
  check_no_options(L, ARGUMENT("group", 2));
  lua_settop(L, 1);
  check_callable(L, ARGUMENT("group", 1));
  return group_start(L, upvalue_runtime(L));
}

static int lib_group_spawn(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_self_object(L, rt, TYPE_GROUP, "spawn");
  lua_replace(L, 1);
  check_callable(L, METHOD_ARGUMENT("spawn", 2));
  return group_spawn(L, rt);
}

static int lib_group_cancel(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  lua_settop(L, 2);
  Index group = check_self_object(L, rt, TYPE_GROUP, "cancel");
  lua_pushvalue(L, 2);
  group_cancel(L, rt, group);
  return 0;
}

void bind_groups(lua_State *L, Runtime *rt) {
  static const luaL_Reg functions[] = {{"group", lib_group}, {NULL, NULL}};
  static const luaL_Reg methods[] = {
      {"spawn", lib_group_spawn}, {"cancel", lib_group_cancel}, {NULL, NULL}};
  add_functions(L, rt, functions);
  define_type(L, rt, TYPE_GROUP, "Group", methods, NULL);
}
