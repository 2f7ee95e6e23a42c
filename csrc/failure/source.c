#include "source.h"

#include "../base/library_code.h"
#include "../context/ownership.h"

static bool describe_lua_function(lua_State *L, Index value, lua_Debug *info) {
  if (!lua_isfunction(L, value) || lua_iscfunction(L, value)) return false;
  lua_pushvalue(L, value);
  return lua_getinfo(L, ">S", info);
}

void push_source_of_line(lua_State *L, Runtime *rt, Index function, int line) {
  lua_Debug info;
  if (!describe_lua_function(L, function, &info) || is_library_code(rt, &info)) {
    lua_pushnil(L);
  } else {
    lua_pushfstring(L, "%s:%d", info.short_src, line > 0 ? line : info.linedefined);
  }
}

void push_source_of_function(lua_State *L, Runtime *rt, Index function) {
  lua_pushvalue(L, function);
  unwrap_function(L, rt);
  push_source_of_line(L, rt, lua_gettop(L), 0);
  lua_remove(L, -2);
}

bool find_users_frame(lua_State *L, Runtime *rt, lua_State *thread, int level, int end) {
  lua_Debug frame;
  for (; level < end && lua_getstack(thread, level, &frame); level++) {
    lua_getinfo(thread, "Sl", &frame);
    if (frame.currentline > 0 && !is_library_code(rt, &frame)) {
      lua_pushfstring(L, "%s:%d", frame.short_src, frame.currentline);
      return true;
    }
  }
  return false;
}

void push_source_of_thread(lua_State *L, Runtime *rt, lua_State *thread, int level) {
  if (!find_users_frame(L, rt, thread, level, level + MAX_FRAMES_SEARCHED)) lua_pushnil(L);
}
