/* run SCRIPT: the smallest host. The library's Lua modules come from memory, and others from files.
 */
#include "host.h"

int main(int argc, char **argv) {
  CHECK(argc == 2);
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  mt_open(L);
  if (luaL_dofile(L, argv[1])) check(false, luaL_tolstring(L, -1, NULL), argv[1], 0);
  CHECK(mt_run(L) == MT_OK);
  lua_close(L);
  return EXIT_SUCCESS;
}
