#include "check.h"

#include "../base/stack_walk.h"

#include <math.h>
#include <string.h>

/* [-0, +1, m] */
static const char *push_type_of(lua_State *L, Index value) {
  if (lua_isnone(L, value)) return lua_pushliteral(L, "no value");
  if (luaL_getmetafield(L, value, "__name") == LUA_TSTRING) return lua_tostring(L, -1);
  return lua_pushstring(L, luaL_typename(L, value));
}

/* [-0, +2, m] */
static const char *push_type_name(lua_State *L, const Runtime *rt, Type type) {
  push_metatable(L, rt, type);
  lua_getfield(L, -1, "__name");
  return lua_tostring(L, -1);
}

int refuse_colon(lua_State *L, const char *function) {
  return luaL_error(L, "'%s' is not a method: call it with a dot, not a colon", function);
}

/* A colon shifts every argument, so any other complaint would mislead. */
static int refuse_with_hint(lua_State *L, Argument argument, const char *problem,
                            const char *hint) {
  if (is_called_on_its_table(L, 0)) refuse_colon(L, argument.function);
  if (argument.option != NULL) {
    return luaL_error(L, "bad option '%s' to '%s' (%s)%s", argument.option, argument.function,
                      problem, hint);
  }
  return luaL_error(L, "bad argument #%d to '%s' (%s)%s", argument.position, argument.function,
                    problem, hint);
}

static const char *hint_for(Argument argument, const char *expected, const char *got) {
  bool is_promise = strcmp(got, "Promise") == 0;
  if (strncmp(expected, "function", strlen("function")) != 0)
    return is_promise ? ": did you forget to await it?" : "";
  if (strcmp(argument.function, "spawn") == 0)
    return ": pass the function and its arguments, as in spawn(f, x), and do not call it yourself";
  return is_promise ? ": the function has already been called; pass f itself, and not f(x)" : "";
}

static int refuse_value(lua_State *L, Argument argument, const char *expected, const char *got) {
  const char *problem = lua_pushfstring(L, "%s expected, got %s", expected, got);
  return refuse_with_hint(L, argument, problem, hint_for(argument, expected, got));
}

int refuse_argument(lua_State *L, Argument argument, const char *expected) {
  return refuse_value(L, argument, expected, push_type_of(L, argument.index));
}

void refuse_self(lua_State *L, const Runtime *rt, Type type, const char *method) {
  const char *got = push_type_of(L, 1);
  luaL_error(L, "calling '%s' on bad self (%s expected, got %s): call it with a colon", method,
             push_type_name(L, rt, type), got);
}

void *check_type(lua_State *L, const Runtime *rt, Argument argument, Type type) {
  void *object = test_type(L, rt, argument.index, type);
  if (object != NULL) return object;
  const char *got = push_type_of(L, argument.index);
  refuse_value(L, argument, push_type_name(L, rt, type), got);
  return NULL;
}

const char *check_string(lua_State *L, Argument argument, size_t *size) {
  if (lua_type(L, argument.index) != LUA_TSTRING) refuse_argument(L, argument, "string");
  return lua_tolstring(L, argument.index, size);
}

/* The position of the value among the choices, or -1. */
static int find_choice(lua_State *L, int value, const char *const choices[]) {
  size_t size = 0;
  const char *text = lua_type(L, value) == LUA_TSTRING ? lua_tolstring(L, value, &size) : NULL;
  for (int i = 0; text != NULL && choices[i] != NULL; i++) {
    if (size == strlen(choices[i]) && strcmp(text, choices[i]) == 0) return i;
  }
  return -1;
}

/* [-0, +0, v] */
static void refuse_unknown_options(lua_State *L, Argument argument, const char *const names[]) {
  for (lua_pushnil(L); lua_next(L, argument.index); lua_pop(L, 1)) {
    if (find_choice(L, -2, names) >= 0) continue;
    const char *name = luaL_tolstring(L, -2, NULL);
    refuse_because(L, argument, lua_pushfstring(L, "unknown option '%s'", name));
  }
}

void check_no_options(lua_State *L, Argument argument) {
  static const char *const none[] = {NULL};
  if (lua_type(L, argument.index) != LUA_TTABLE) return;
  if (lua_getmetatable(L, argument.index))
    lua_pop(L, 1);
  else
    refuse_unknown_options(L, argument, none);
}

void push_options(lua_State *L, Argument argument, const char *const names[]) {
  Index options = argument.index;
  lua_settop(L, options);
  bool is_given = !lua_isnil(L, options);
  if (is_given && !lua_istable(L, options)) refuse_argument(L, argument, "table of options");
  if (is_given) refuse_unknown_options(L, argument, names);
  for (int i = 0; names[i] != NULL; i++) {
    if (is_given)
      lua_getfield(L, options, names[i]);
    else
      lua_pushnil(L);
  }
}

int check_choice(lua_State *L, Argument argument, const char *const choices[]) {
  const char *choice = check_string(L, argument, NULL);
  int found = find_choice(L, argument.index, choices);
  if (found >= 0) return found;
  lua_pushliteral(L, "one of");
  for (int i = 0; choices[i] != NULL; i++) {
    lua_pushfstring(L, "%s '%s'", i > 0 ? "," : "", choices[i]);
    lua_concat(L, 2);
  }
  const char *expected = lua_tostring(L, -1);
  return refuse_value(L, argument, expected, lua_pushfstring(L, "'%s'", choice));
}

double check_ms(lua_State *L, Argument argument) {
  if (lua_type(L, argument.index) != LUA_TNUMBER) refuse_argument(L, argument, "number");
  double ms = lua_tonumber(L, argument.index);
  if (isnan(ms)) refuse_value(L, argument, "number", "NaN");
  return ms;
}

/* [-0, +1, m] A number that is refused is shown as it is. */
static const char *push_number_or_type(lua_State *L, Index value) {
  if (lua_type(L, value) != LUA_TNUMBER) return push_type_of(L, value);
  return isnan(lua_tonumber(L, value)) ? lua_pushliteral(L, "NaN") : luaL_tolstring(L, value, NULL);
}

double check_duration(lua_State *L, Argument argument) {
  double ms = lua_type(L, argument.index) == LUA_TNUMBER ? lua_tonumber(L, argument.index) : -1;
  if (!(ms >= 0))
    refuse_value(L, argument, "non-negative number", push_number_or_type(L, argument.index));
  return ms;
}

double check_count(lua_State *L, Argument argument) {
  double count = lua_type(L, argument.index) == LUA_TNUMBER ? lua_tonumber(L, argument.index) : -1;
  if (!(count >= 0) || count != floor(count)) {
    refuse_value(L, argument, "whole number from 0", push_number_or_type(L, argument.index));
  }
  return count;
}

int refuse_because(lua_State *L, Argument argument, const char *problem) {
  return refuse_with_hint(L, argument, problem, "");
}

void add_functions(lua_State *L, Runtime *rt, const luaL_Reg *functions) {
  lua_pushlightuserdata(L, rt);
  luaL_setfuncs(L, functions, 1);
}

void add_namespace(lua_State *L, Runtime *rt, const char *name, const luaL_Reg *functions) {
  lua_newtable(L);
  lua_pushlightuserdata(L, rt);
  lua_pushvalue(L, -2);
  luaL_setfuncs(L, functions, 2);
  lua_setfield(L, -2, name);
}

/* The metatable is out of reach, since a `__gc` added to it could resurrect half-dead state. */
void define_type(lua_State *L, Runtime *rt, Type type, const char *name, const luaL_Reg *methods,
                 const luaL_Reg *metamethods) {
  push_metatable(L, rt, type);
  lua_pushstring(L, name);
  lua_setfield(L, -2, "__name");
  lua_createtable(L, 0, 1);
  lua_pushstring(L, name);
  lua_setfield(L, -2, "__name");
  lua_setfield(L, -2, "__metatable");
  if (methods != NULL) add_namespace(L, rt, "__index", methods);
  if (metamethods != NULL) add_functions(L, rt, metamethods);
  lua_pop(L, 1);
}
