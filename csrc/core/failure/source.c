#include "source.h"

#include <string.h>

#include "../base/library_code.h"
#include "../context/ownership.h"

#define MAX_NAME_SIZE 4096

const char *push_chunk_name(lua_State *L, const Runtime *rt, const lua_Debug *info) {
  bool is_named = *info->source == '@' || *info->source == '=';
  if (!is_named || info->srclen > MAX_NAME_SIZE) return lua_pushstring(L, info->short_src);
  size_t shown = strlen(info->source);
  if (!failure_state(rt)->marks_chunks || shown == info->srclen)
    return lua_pushstring(L, info->source + 1);
  return lua_pushfstring(L, "%s\1%s\1", info->source + 1, info->source + shown + 1);
}

/* [-0, +1, m] */
static void push_place(lua_State *L, const Runtime *rt, const lua_Debug *info, int line) {
  lua_pushfstring(L, "%s:%d", push_chunk_name(L, rt, info), line);
  lua_remove(L, -2);
}

void push_source_of_line(lua_State *L, Runtime *rt, Index function, int line) {
  lua_Debug info;
  if (is_users_function(L, rt, function, &info))
    push_place(L, rt, &info, line > 0 ? line : info.linedefined);
  else
    lua_pushnil(L);
}

void push_source_of_function(lua_State *L, Runtime *rt, Index function) {
  lua_pushvalue(L, function);
  unwrap_function(L, rt);
  push_source_of_line(L, rt, lua_gettop(L), 0);
  lua_remove(L, -2);
}

/* Finds the user's first frame from `level` up to `end`. */
static bool find_frame(const Runtime *rt, lua_State *thread, int level, int end, lua_Debug *frame) {
  for (; level < end && lua_getstack(thread, level, frame); level++) {
    lua_getinfo(thread, "Sl", frame);
    if (frame->currentline > 0 && !is_library_code(rt, frame)) return true;
  }
  return false;
}

int find_users_site(lua_State *L, const Runtime *rt, lua_State *thread, int level, int end) {
  lua_Debug frame;
  if (!find_frame(rt, thread, level, end, &frame) || !lua_checkstack(thread, 1)) return 0;
  lua_getinfo(thread, "f", &frame);
  lua_xmove(thread, L, 1);
  return frame.currentline;
}

void replace_site_with_source(lua_State *L, Runtime *rt, int line) {
  if (line > 0)
    push_source_of_line(L, rt, lua_gettop(L), line);
  else
    push_source_of_function(L, rt, lua_gettop(L));
  lua_remove(L, -2);
}

void push_source_of_outermost(lua_State *L, Runtime *rt, lua_State *thread) {
  lua_Debug frame;
  int level = MAX_FRAMES_SEARCHED;
  if (lua_getstack(thread, level, &frame)) level = 0;
  while (--level >= 0) {
    if (!find_frame(rt, thread, level, level + 1, &frame)) continue;
    push_place(L, rt, &frame, frame.linedefined);
    return;
  }
  lua_pushnil(L);
}

void push_source_of_thread(lua_State *L, Runtime *rt, lua_State *thread, int level) {
  lua_Debug frame;
  if (find_frame(rt, thread, level, level + MAX_FRAMES_SEARCHED, &frame))
    push_place(L, rt, &frame, frame.currentline);
  else
    lua_pushnil(L);
}
