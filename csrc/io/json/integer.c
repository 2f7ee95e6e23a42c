/*
 * Integers that are too large for Lua's. Each is a userdata that holds the nearest float, and whose
 * user value is its digits. There is only one for the same digits, so `==` and keys need no help.
 */
#include <stdlib.h>

#include "json.h"

enum { DIGITS = 1 };

/* The upvalues of the metamethods. The second is a `LUA_OP*` code. */
#define OWN_METATABLE lua_upvalueindex(1)
#define OPERATION lua_upvalueindex(2)

void integer_intern(lua_State *L) {
  int digits = lua_gettop(L);
  lua_pushvalue(L, digits);
  if (lua_rawget(L, INTEGERS) != LUA_TNIL) {
    lua_replace(L, digits);
    return;
  }
  lua_Number *nearest = lua_newuserdatauv(L, sizeof *nearest, 1);
  *nearest = strtod(lua_tostring(L, digits), NULL);
  lua_pushvalue(L, digits);
  lua_setiuservalue(L, -2, DIGITS);
  lua_pushvalue(L, INTEGER_METATABLE);
  lua_setmetatable(L, -2);
  /* The allocation may have run a finalizer that decoded the same digits. */
  lua_pushvalue(L, digits);
  if (lua_rawget(L, INTEGERS) == LUA_TNIL) {
    lua_copy(L, SET_SHARED, -1);
    lua_pushvalue(L, INTEGERS);
    lua_pushvalue(L, digits);
    lua_pushvalue(L, -4);
    lua_call(L, 3, 0);
  }
  lua_copy(L, -1, digits);
  lua_settop(L, digits);
}

/* [-0, +0, -] */
static bool is_integer(lua_State *L, int value, int metatable) {
  if (lua_type(L, value) != LUA_TUSERDATA || !lua_getmetatable(L, value)) return false;
  bool is_ours = lua_rawequal(L, -1, metatable);
  lua_pop(L, 1);
  return is_ours;
}

bool integer_push_digits(lua_State *L, int value, int metatable) {
  return is_integer(L, value, metatable) && lua_getiuservalue(L, value, DIGITS) != LUA_TNONE;
}

/* [-0, +2, -] Pushes both operands, with the float in the place of each of these integers. */
static void push_operands(lua_State *L) {
  lua_settop(L, 2);
  for (int operand = 1; operand <= 2; operand++) {
    if (is_integer(L, operand, OWN_METATABLE))
      lua_pushnumber(L, *(lua_Number *)lua_touserdata(L, operand));
    else
      lua_pushvalue(L, operand);
  }
}

/* Lua gives `__unm` its one operand twice. */
static int calculate(lua_State *L) {
  push_operands(L);
  lua_arith(L, (int)lua_tointeger(L, OPERATION));
  return 1;
}

static int compare(lua_State *L) {
  push_operands(L);
  lua_pushboolean(L, lua_compare(L, -2, -1, (int)lua_tointeger(L, OPERATION)));
  return 1;
}

static int concatenate(lua_State *L) {
  lua_settop(L, 2);
  for (int operand = 1; operand <= 2; operand++) {
    if (!integer_push_digits(L, operand, OWN_METATABLE)) lua_pushvalue(L, operand);
  }
  lua_concat(L, 2);
  return 1;
}

static int give_digits(lua_State *L) {
  luaL_argexpected(L, integer_push_digits(L, 1, OWN_METATABLE), 1, "LargeInteger");
  return 1;
}

void integer_define(lua_State *L, int metatable) {
  static const struct {
    const char *name;
    lua_CFunction function;
    int operation;
  } METAMETHODS[] = {{"__add", calculate, LUA_OPADD},   {"__sub", calculate, LUA_OPSUB},
                     {"__mul", calculate, LUA_OPMUL},   {"__div", calculate, LUA_OPDIV},
                     {"__idiv", calculate, LUA_OPIDIV}, {"__mod", calculate, LUA_OPMOD},
                     {"__pow", calculate, LUA_OPPOW},   {"__unm", calculate, LUA_OPUNM},
                     {"__lt", compare, LUA_OPLT},       {"__le", compare, LUA_OPLE},
                     {"__concat", concatenate, 0},      {"__tostring", give_digits, 0},
                     {"__tojson", give_digits, 0}};
  for (size_t i = 0; i < sizeof METAMETHODS / sizeof *METAMETHODS; i++) {
    lua_pushvalue(L, metatable);
    lua_pushinteger(L, METAMETHODS[i].operation);
    lua_pushcclosure(L, METAMETHODS[i].function, 2);
    lua_setfield(L, metatable, METAMETHODS[i].name);
  }
}
