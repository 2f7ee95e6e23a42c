#include "errors.h"

#include <stdarg.h>
#include <string.h>

#include "callback.h"
#include "shared_tables.h"

void make_error(lua_State *L, Runtime *rt, const char *name) {
  lua_createtable(L, 0, 3);
  lua_insert(L, -2);
  lua_setfield(L, -2, "message");
  lua_pushstring(L, name);
  lua_setfield(L, -2, "name");
  push_metatable(L, rt, TYPE_ERROR);
  lua_setmetatable(L, -2);
}

void push_error(lua_State *L, Runtime *rt, const char *name, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *message = lua_pushvfstring(L, format, arguments);
  va_end(arguments);
  /* Lua 5.5 does not raise its memory error here, and 5.5.0 does not even push it. */
  if (message == NULL) {
    lua_pushliteral(L, "not enough memory");
    lua_error(L);
  }
  make_error(L, rt, name);
}

/* [-0, +1, e] */
static void push_field_text(lua_State *L, Index table, const char *field) {
  lua_getfield(L, table, field);
  luaL_tolstring(L, lua_gettop(L), NULL);
  lua_remove(L, -2);
}

/* [-0, +1, e] */
static void push_name_and_message(lua_State *L, Index error) {
  push_field_text(L, error, "name");
  lua_pushliteral(L, ": ");
  push_field_text(L, error, "message");
  lua_concat(L, 3);
}

static int error_tostring(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  push_name_and_message(L, 1);
  lua_pushliteral(L, "\n");
  if (push_from_root_table(L, upvalue_runtime(L), ROOT_TRACEBACKS, 1) == LUA_TNIL)
    lua_pop(L, 2);
  else
    lua_concat(L, 3);
  return 1;
}

void error_set_traceback(lua_State *L, Runtime *rt, Index error) {
  Index traceback = lua_gettop(L);
  lua_pushliteral(L, "message");
  bool has_one =
      lua_rawget(L, error) == LUA_TSTRING && strstr(lua_tostring(L, -1), "\nstack traceback:");
  if (!has_one) {
    lua_pushvalue(L, error);
    lua_pushvalue(L, traceback);
    set_in_root_table(L, rt, ROOT_TRACEBACKS);
  }
  lua_settop(L, traceback - 1);
}

static int error_concat(lua_State *L) {
  lua_settop(L, 2);
  luaL_tolstring(L, 1, NULL);
  luaL_tolstring(L, 2, NULL);
  lua_concat(L, 2);
  return 1;
}

void errors_open(lua_State *L, Runtime *rt) {
  static const luaL_Reg metamethods[] = {
      {"__tostring", error_tostring}, {"__concat", error_concat}, {NULL, NULL}};
  new_root_table(L, rt, ROOT_TRACEBACKS, "k");
  push_metatable(L, rt, TYPE_ERROR);
  lua_pushlightuserdata(L, rt);
  luaL_setfuncs(L, metamethods, 1);
  lua_pushliteral(L, "Error");
  lua_setfield(L, -2, "__name");
  lua_pop(L, 1);
}

/* A bare `{message = "..."}` is a common reason, and its address would tell nobody anything. */
static int describe_reason(lua_State *L) {
  if (is_runtime_error(L, runtime_find(L), 1)) {
    push_name_and_message(L, 1);
    return 1;
  }
  if (lua_istable(L, 1) && luaL_getmetafield(L, 1, "__tostring") == LUA_TNIL) {
    lua_pushliteral(L, "message");
    if (lua_rawget(L, 1) == LUA_TSTRING) return 1;
  }
  luaL_tolstring(L, 1, NULL);
  return 1;
}

const char *push_description(lua_State *L, Runtime *rt, Index reason) {
  lua_pushcfunction(L, describe_reason);
  lua_pushvalue(L, reason);
  int status = call_without_await(L, rt, 1, 1, 0, "a __tostring metamethod");
  if (status != LUA_OK) {
    bool has_text = lua_type(L, -1) == LUA_TSTRING;
    lua_pushfstring(L, "(a %s value whose __tostring failed%s%s)", luaL_typename(L, reason),
                    has_text ? ": " : "", has_text ? lua_tostring(L, -1) : "");
    lua_replace(L, -2);
  }
  return lua_tostring(L, -1);
}
