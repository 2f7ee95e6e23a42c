/*
 * The module `microtask.io.codec`: JSON text to Lua's values, and back.
 * `lua/microtask/io/types/codec.lua` describes it. As in the core, these files are compiled as one
 * unit.
 */
#define INTERNAL static

#include "decode.c"
#include "encode.c"
#include "input.c"
#include "integer.c"
#include "number.c"
#include "output.c"
#include "powers.c"
#include "text.c"

static int bind(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"encode", json_encode}, {"decode", json_decode}, {NULL, NULL}};
  lua_settop(L, 7);
  integer_define(L, 4);
  *(int *)lua_newuserdatauv(L, sizeof(int), 0) = 0;
  powers_push(L);
  output_push_metatable(L);
  luaL_newlibtable(L, functions);
  lua_insert(L, 1);
  luaL_setfuncs(L, functions, 10);
  return 1;
}

int luaopen_microtask_io_codec(lua_State *L) {
  static const luaL_Reg functions[] = {{"bind", bind}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
