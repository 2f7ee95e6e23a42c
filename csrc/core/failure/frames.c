#include "frames.h"

#include <string.h>

#include "../base/errors.h"
#include "../base/library_code.h"
#include "failure.h"
#include "origin.h"
#include "source.h"

/* Of a longer traceback, only this many lines from each end are shown. */
#define HEAD_LINES 200
#define TAIL_LINES 50

/* [-0, +1, m] In the words of `debug.traceback`. */
static void push_line(lua_State *L, const Runtime *rt, Index function, const Frame *frame,
                      bool has_name) {
  lua_Debug info;
  lua_pushvalue(L, function);
  lua_getinfo(L, ">S", &info);
  const char *name = push_chunk_name(L, rt, &info);
  if (frame->line > 0)
    lua_pushfstring(L, "%s:%d: in ", name, frame->line);
  else
    lua_pushfstring(L, "%s: in ", name);
  if (has_name) {
    bool is_global = strcmp(frame->name_kind, "global") == 0;
    lua_pushfstring(L, "%s '%s'", is_global ? "function" : frame->name_kind, frame->name);
  } else if (*info.what == 'm') {
    lua_pushliteral(L, "main chunk");
  } else {
    lua_pushfstring(L, "function <%s:%d>", name, info.linedefined);
  }
  lua_concat(L, 2);
  lua_remove(L, -2);
}

/* [-0, +(0|1), m] A C function is shown if the user's code called it and it is not ours. */
static bool push_visible_line(lua_State *L, Runtime *rt, Index failure, int i) {
  const Frame *frame = &((Failure *)lua_touserdata(L, failure))->frames[i];
  Index function = push_user_value(L, failure, FAILURE_FUNCTIONS + i);
  Index caller = push_user_value(L, failure, FAILURE_FUNCTIONS + i + 1);
  lua_Debug info;
  bool has_name = frame->name != NULL && is_users_function(L, rt, caller, &info);
  bool is_visible = lua_iscfunction(L, function) ? has_name && !is_runtime_function(L, rt, function)
                                                 : is_users_function(L, rt, function, &info);
  if (is_visible) {
    push_line(L, rt, function, frame, has_name);
    lua_replace(L, function);
  }
  lua_settop(L, is_visible ? function : function - 1);
  return is_visible;
}

/* [-0, +0, m] Adds the user's frames of a failure, after `heading` unless they come first. */
static void frames_add(lua_State *L, Runtime *rt, Index lines, Index index, const char *heading) {
  const Failure *failure = lua_touserdata(L, index);
  bool needs_heading = lua_rawlen(L, lines) > 0;
  reserve_stack(L, 0);
  if (failure->is_foreign) {
    lua_getiuservalue(L, index, FAILURE_SITE);
    append_to_list(L, lines);
  }
  for (int i = 0; i < failure->frame_count; i++) {
    if (!push_visible_line(L, rt, index, i)) continue;
    if (needs_heading) {
      lua_pushfstring(L, "(...%s...)", heading);
      append_to_list(L, lines);
      needs_heading = false;
    }
    append_to_list(L, lines);
  }
  if (failure->is_truncated) {
    lua_pushliteral(L, "(...more frames...)");
    append_to_list(L, lines);
  }
}

void frames_add_thread(lua_State *L, Runtime *rt, Index lines, lua_State *thread, int level,
                       const char *heading) {
  lua_pushnil(L);
  failure_record(L, rt, thread, level);
  frames_add(L, rt, lines, lua_gettop(L), heading);
  lua_pop(L, 1);
}

void frames_join(lua_State *L, Index message) {
  Index lines = lua_gettop(L);
  lua_Integer count = (lua_Integer)lua_rawlen(L, lines);
  luaL_Buffer text;
  luaL_buffinit(L, &text);
  if (message != 0) {
    lua_pushvalue(L, message);
    luaL_addvalue(&text);
    luaL_addchar(&text, '\n');
  }
  luaL_addstring(&text, "stack traceback:");
  for (lua_Integer i = 1; i <= count; i++) {
    luaL_addstring(&text, "\n\t");
    if (i == HEAD_LINES + 1 && count - TAIL_LINES > i) {
      lua_pushfstring(L, "(...skipping %I lines...)", count - TAIL_LINES - HEAD_LINES);
      i = count - TAIL_LINES;
    } else {
      lua_rawgeti(L, lines, i);
    }
    luaL_addvalue(&text);
  }
  luaL_pushresult(&text);
  lua_replace(L, lines);
}

/* [-0, +0, m] Adds the first site of a list of failures that has the first cause last. */
static void add_first_site(lua_State *L, Index lines, Index chain) {
  for (lua_Integer i = (lua_Integer)lua_rawlen(L, chain); i > 0 && lua_rawlen(L, lines) == 0; i--) {
    lua_rawgeti(L, chain, i);
    if (replace_with_user_value(L, FAILURE_SITE) != LUA_TNIL) {
      lua_pushfstring(L, "%s: where it began", lua_tostring(L, -1));
      append_to_list(L, lines);
    }
    lua_pop(L, 1);
  }
}

const char *frames_heading_after(lua_State *L, Index failure) {
  return ((const Failure *)lua_touserdata(L, failure))->is_of_coroutine ? RESUMED : AWAITED;
}

void frames_add_chain(lua_State *L, Runtime *rt, Index lines, Index failure) {
  failure_push_chain(L, failure);
  Index chain = lua_gettop(L);
  lua_Integer count = (lua_Integer)lua_rawlen(L, chain);
  for (const char *heading = AWAITED; count > 0; count--) {
    lua_settop(L, chain);
    lua_rawgeti(L, chain, count);
    frames_add(L, rt, lines, chain + 1, heading);
    heading = frames_heading_after(L, chain + 1);
  }
  add_first_site(L, lines, chain);
  lua_settop(L, chain - 1);
}

size_t failure_push_report(lua_State *L, Runtime *rt, Index failure, const char *preface) {
  reserve_stack(L, 0);
  Index message = push_user_value(L, failure, FAILURE_REASON);
  lua_pushstring(L, preface);
  push_description(L, rt, message);
  lua_concat(L, 2);
  lua_replace(L, message);
  size_t length = (size_t)lua_rawlen(L, message);
  lua_newtable(L);
  frames_add_chain(L, rt, message + 1, failure);
  if (lua_rawlen(L, -1) > 0) {
    frames_join(L, message);
    lua_replace(L, message);
  }
  lua_settop(L, message);
  failure_append_labels(L, rt, failure);
  return length;
}

void failure_push_place(lua_State *L, Runtime *rt, Index index) {
  const Failure *failure = lua_touserdata(L, index);
  Index place = lua_gettop(L) + 1;
  lua_pushnil(L);
  for (int i = 0; i < failure->frame_count && lua_isnil(L, place); i++) {
    Index function = push_user_value(L, index, FAILURE_FUNCTIONS + i);
    push_source_of_line(L, rt, function, failure->frames[i].line);
    lua_replace(L, place);
    lua_settop(L, place);
  }
}
