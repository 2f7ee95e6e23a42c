#include "stack_walk.h"

#include <lualib.h>
#include <string.h>

/* Finding a frame takes time in proportion to its level, so a search must stop somewhere. */
#define MAX_LEVELS 1000

static int find_protected_calls(lua_State *fresh) {
  Runtime *rt = lua_touserdata(fresh, 1);
  luaopen_base(fresh);
  lua_getfield(fresh, -1, "pcall");
  lua_getfield(fresh, -2, "xpcall");
  rt->pcall = lua_tocfunction(fresh, -2);
  rt->xpcall = lua_tocfunction(fresh, -1);
  return 0;
}

/* The program may have replaced `pcall` and `xpcall`, so they are read from a new state. */
void stack_walk_open(lua_State *L, Runtime *rt) {
  lua_State *fresh = luaL_newstate();
  if (fresh != NULL) {
    lua_pushcfunction(fresh, find_protected_calls);
    lua_pushlightuserdata(fresh, rt);
    lua_pcall(fresh, 1, 0, 0);
    lua_close(fresh);
  }
  if (rt->xpcall == NULL) luaL_error(L, MEMORY_ERROR);
}

/* [-0, +0, -] NULL for a Lua function. */
static lua_CFunction c_function_of(lua_State *thread, lua_Debug *frame) {
  lua_getinfo(thread, "f", frame);
  lua_CFunction function = lua_tocfunction(thread, -1);
  lua_pop(thread, 1);
  return function;
}

bool is_boundary(const Runtime *rt, lua_State *thread, lua_Debug *frame) {
  return c_function_of(thread, frame) == rt->boundary;
}

int top_level_start(const Runtime *rt) {
  lua_Debug frame;
  int start = 0;
  if (!lua_checkstack(rt->main_thread, 1)) return start;
  for (int level = 0, found = 0; found < rt->depth && lua_getstack(rt->main_thread, level, &frame);
       level++) {
    if (!is_boundary(rt, rt->main_thread, &frame)) continue;
    found++;
    start = level + 1;
  }
  return start;
}

bool has_protected_call(lua_State *L, const Runtime *rt) {
  lua_Debug frame;
  for (int level = 1; lua_getstack(L, level, &frame); level++) {
    lua_CFunction function = c_function_of(L, &frame);
    if (function == rt->pcall || function == rt->xpcall || level == MAX_LEVELS) return true;
  }
  return false;
}

bool is_called_on_its_table(lua_State *L, int level) {
  lua_Debug frame;
  Index function = lua_gettop(L) + 1;
  Index table = function + 1;
  if (!lua_checkstack(L, 4) || !lua_getstack(L, level, &frame)) return false;
  lua_getinfo(L, "f", &frame);
  const char *name = lua_getlocal(L, &frame, 1);
  bool holds_it = false;
  if (name != NULL && strcmp(name, "self") != 0 && lua_istable(L, table)) {
    for (lua_pushnil(L); !holds_it && lua_next(L, table); lua_pop(L, 1))
      holds_it = lua_rawequal(L, -1, function);
  }
  lua_settop(L, function - 1);
  return holds_it;
}

/* [-0, +0, -] Gives 1 for the hidden variable that holds a loop's state, and -1 past the last. */
static int test_loop_state(lua_State *L, const lua_Debug *frame, int place, Index state) {
  const char *name = lua_getlocal(L, frame, place);
  if (name == NULL) return -1;
  bool is_state = lua_rawequal(L, -1, state) && strcmp(name, "(for state)") == 0;
  lua_pop(L, 1);
  return is_state;
}

int clear_control_variable(lua_State *L, Index state, int place) {
  lua_Debug frame;
  /* Lua 5.5 keeps no copy of the item, and has the closing value after the state. */
  if (LUA_VERSION_NUM > 504 || !lua_getstack(L, 2, &frame)) return 0;
  int found = place > 0 ? test_loop_state(L, &frame, place, state) : 0;
  if (found != 1) place = found = 0;
  while (found == 0) found = test_loop_state(L, &frame, ++place, state);
  if (found < 0) return 0;
  lua_pushnil(L);
  lua_setlocal(L, &frame, place + 1);
  return place;
}

bool is_under_script(lua_State *L) {
  lua_Debug frame;
  for (int level = 0; lua_getstack(L, level, &frame); level++) {
    if (c_function_of(L, &frame) == NULL) return true;
  }
  return false;
}

static int return_error(lua_State *L) {
  lua_settop(L, 1);
  return 1;
}

/* [-0, +0, -] Replaces the nearest `xpcall`'s handler with one that does nothing, if it can. */
static bool disarm_handler(lua_State *L, const Runtime *rt) {
  enum { HANDLER = 2 }; /* `xpcall` leaves its handler where it got it. */
  lua_Debug frame;
  for (int level = 0; lua_getstack(L, level, &frame); level++) {
    if (level == MAX_LEVELS) return false;
    lua_CFunction function = c_function_of(L, &frame);
    if (function == NULL) continue;
    if (function == rt->pcall || function == rt->boundary || function == rt->realm_entry) break;
    if (function != rt->xpcall) continue;
    lua_pushcfunction(L, return_error);
    if (lua_setlocal(L, &frame, HANDLER) != NULL) break;
    lua_pop(L, 1);
    return false;
  }
  return true;
}

int raise_past_handler(lua_State *L, Runtime *rt) {
  if (!disarm_handler(L, rt)) {
    set_root(L, rt, ROOT_RAISED_PAST_HANDLER);
    lua_pushliteral(L, MEMORY_ERROR);
  }
  return lua_error(L);
}

void restore_raised_error(lua_State *L, Runtime *rt) {
  if (lua_type(L, -1) != LUA_TSTRING || strcmp(lua_tostring(L, -1), MEMORY_ERROR) != 0) return;
  if (rt->explain_no_memory != NULL) rt->explain_no_memory(L, rt);
  if (lua_type(L, -1) != LUA_TSTRING) return;
  push_root(L, rt, ROOT_RAISED_PAST_HANDLER);
  lua_remove(L, lua_toboolean(L, -1) ? -2 : -1);
}
