/* Searching the router's tree, which `lua/microtask/http/router.lua` builds and describes. */
#include "../wire.h"

enum { ROOT = 1, METHOD, PATH, IS_TARGET };
enum { NODE_PARAMETER = 1, NODE_REST, NODE_ROUTES };

static void push_piece(lua_State *L, Span piece, bool is_escaped) {
  if (is_escaped)
    push_decoded(L, piece, false);
  else
    lua_pushlstring(L, piece.at, piece.size);
}

/* Tells whether the node on top has a route of the method, and if so pushes it and a new table. */
static bool push_route(lua_State *L, int parameter_count) {
  if (lua_rawgeti(L, -1, NODE_ROUTES) != LUA_TTABLE) return false;
  lua_pushvalue(L, METHOD);
  if (lua_rawget(L, -2) != LUA_TTABLE) return false;
  lua_createtable(L, 0, parameter_count);
  return true;
}

/* Adds a value to the table on top, under a name that the route below that has. */
static bool add_parameter(lua_State *L, int number, int value) {
  lua_rawgeti(L, -2, number);
  lua_pushvalue(L, value);
  lua_rawset(L, -3);
  return true;
}

/* The node is on top. If it leads to a route, that and its parameters are on top afterwards. */
static bool search(lua_State *L, Span path, bool is_escaped, int parameter_count) {
  if (path.size == 0) return push_route(L, parameter_count);
  int node = lua_gettop(L);
  int piece = node + 1;
  if (!lua_checkstack(L, LUA_MINSTACK)) raise_no_memory(L);
  Span rest = skip(path, 1);
  size_t size = count_before(rest, "/");
  push_piece(L, (Span){rest.at, size}, is_escaped);
  lua_pushvalue(L, piece);
  if (lua_rawget(L, node) == LUA_TTABLE && search(L, skip(rest, size), is_escaped, parameter_count))
    return true;
  lua_settop(L, piece);
  parameter_count++;
  if (size > 0 && lua_rawgeti(L, node, NODE_PARAMETER) == LUA_TTABLE &&
      search(L, skip(rest, size), is_escaped, parameter_count))
    return add_parameter(L, parameter_count, piece);
  if (lua_rawgeti(L, node, NODE_REST) != LUA_TTABLE || !push_route(L, parameter_count))
    return false;
  push_piece(L, rest, is_escaped);
  lua_replace(L, piece);
  return add_parameter(L, parameter_count, piece);
}

static int wire_find_route(lua_State *L) {
  luaL_checktype(L, ROOT, LUA_TTABLE);
  bool is_target = lua_toboolean(L, IS_TARGET);
  Span path = is_target ? find_path(check_span(L, PATH)) : check_span(L, PATH);
  lua_pushvalue(L, ROOT);
  return path.at[0] == '/' && search(L, path, is_target, 0) ? 2 : 0;
}

void define_routes(lua_State *L) {
  static const luaL_Reg functions[] = {{"findRoute", wire_find_route}, {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
}
