/* What `microtask.profile` is built on. */
#include <limits.h>
#include <math.h>

#include "../base/stack_walk.h"
#include "../debug/profiler.h"
#include "bind.h"

#define PROFILE_TYPE "microtask.profiler"

static int refuse_profile(lua_State *L, const char *problem) {
  lua_pushnil(L);
  lua_pushstring(L, problem);
  return 2;
}

static int lib_profile_start(lua_State *L) {
  /* A closing state frees a new object without its `__gc`, and other threads would still use it. */
  if (in_finalizer(L)) return refuse_profile(L, "a finalizer is running");
  double interval_ms = luaL_checknumber(L, 1);
  double limit = fmin(luaL_checknumber(L, 2), INT_MAX);
  Profile *profile = lua_newuserdatauv(L, sizeof *profile, 0);
  *profile = (Profile){.interval_ms = interval_ms};
  luaL_setmetatable(L, PROFILE_TYPE);
  profile->tree = call_tree_new((int)limit);
  if (profile->tree == NULL) return luaL_error(L, MEMORY_ERROR);
  const char *problem = profile_start(upvalue_runtime(L), profile);
  return problem == NULL ? 1 : refuse_profile(L, problem);
}

static int lib_profile_stop(lua_State *L) {
  profile_stop(luaL_checkudata(L, 1, PROFILE_TYPE));
  return 0;
}

static int collect_profile(lua_State *L) {
  Profile *profile = luaL_checkudata(L, 1, PROFILE_TYPE);
  profile_stop(profile);
  call_tree_free(profile->tree);
  profile->tree = NULL;
  return 0;
}

/* [-0, +1, m] */
static void push_branch(lua_State *L, const Branch *branch) {
  static const char *const KINDS[] = {[PLACE_IDLE] = "idle",
                                      [PLACE_PROGRAM] = "program",
                                      [PLACE_WORKER] = "worker",
                                      [PLACE_REALM] = "realm",
                                      [PLACE_NAME] = "name",
                                      [PLACE_OTHER_NAMES] = "other names",
                                      [PLACE_OTHER_STACKS] = "other stacks",
                                      [PLACE_OUTER_FRAMES] = "outer frames",
                                      [PLACE_C_FUNCTION] = "C function",
                                      [PLACE_FUNCTION] = "function",
                                      [PLACE_LINE] = "line"};
  lua_createtable(L, 0, 6);
  set_integer(L, "parent", branch->parent);
  set_integer(L, "line", branch->place.line);
  lua_pushstring(L, KINDS[branch->place.kind]);
  lua_setfield(L, -2, "kind");
  lua_pushstring(L, branch->place.text);
  lua_setfield(L, -2, "text");
  lua_pushstring(L, branch->place.called);
  lua_setfield(L, -2, "called");
  set_number(L, "earlierMs", branch->earlier_ms);
}

/* Its argument is a tree. */
static int push_call_tree(lua_State *L) {
  const CallTree *tree = lua_touserdata(L, 1);
  lua_newtable(L);
  const Branch *branch;
  for (int i = 1; (branch = call_tree_branch(tree, i)) != NULL; i++) {
    push_branch(L, branch);
    lua_rawseti(L, -2, i);
  }
  lua_newtable(L);
  const TimelineEntry *entry;
  for (lua_Integer i = 0; (entry = call_tree_entry(tree, (int)i)) != NULL; i++) {
    lua_pushinteger(L, entry->branch);
    lua_rawseti(L, -2, 3 * i + 1);
    lua_pushinteger(L, entry->lane);
    lua_rawseti(L, -2, 3 * i + 2);
    lua_pushnumber(L, entry->ms);
    lua_rawseti(L, -2, 3 * i + 3);
  }
  return 2;
}

static int lib_profile_read(lua_State *L) {
  Profile *profile = luaL_checkudata(L, 1, PROFILE_TYPE);
  if (profile->tree == NULL) return luaL_error(L, "the profile has been collected");
  if (profile->is_being_read) return luaL_error(L, "the profile is being read already");
  lua_pushcfunction(L, push_call_tree);
  lua_pushlightuserdata(L, profile->tree);
  profile_set_being_read(profile, true);
  int status = lua_pcall(L, 1, 2, 0);
  profile_set_being_read(profile, false);
  return status == LUA_OK ? 2 : lua_error(L);
}

static int lib_profiler_id(lua_State *L) {
  lua_pushinteger(L, profiler_id(upvalue_runtime(L)));
  return 1;
}

static int lib_profiler_join(lua_State *L) {
  profiler_join(upvalue_runtime(L), (int)luaL_checkinteger(L, 1), luaL_checkstring(L, 2));
  return 0;
}

void bind_profiles(lua_State *L, Runtime *rt) {
  static const luaL_Reg functions[] = {{"start", lib_profile_start}, {"stop", lib_profile_stop},
                                       {"read", lib_profile_read},   {"id", lib_profiler_id},
                                       {"join", lib_profiler_join},  {NULL, NULL}};
  add_functions(L, rt, functions);
  luaL_newmetatable(L, PROFILE_TYPE);
  lua_pushcfunction(L, collect_profile);
  lua_setfield(L, -2, "__gc");
  lua_pop(L, 1);
}
