#include "origin.h"

#include "../base/errors.h"
#include "../base/library_code.h"
#include "../context/name.h"
#include "failure.h"

void failure_place(lua_State *L) {
  lua_setiuservalue(L, -2, FAILURE_CONTEXT);
  ((Failure *)lua_touserdata(L, -1))->is_placed = true;
}

void failure_move(lua_State *L) {
  Index cause = lua_gettop(L) - 1;
  lua_getiuservalue(L, cause, FAILURE_REASON);
  failure_wrap(L);
  failure_join(L, cause);
  lua_replace(L, cause);
  failure_place(L);
}

bool failure_is_users(lua_State *L, const Runtime *rt, Index failure) {
  int count = ((const Failure *)lua_touserdata(L, failure))->frame_count;
  bool is_users = false;
  lua_Debug info;
  for (int i = 0; i < count && !is_users; i++, lua_pop(L, 1))
    is_users = is_users_function(L, rt, push_user_value(L, failure, FAILURE_FUNCTIONS + i), &info);
  return is_users;
}

Context *failure_push_context(lua_State *L, const Runtime *rt, Index failure) {
  if (lua_getiuservalue(L, failure, FAILURE_CONTEXT) == LUA_TNIL) {
    lua_pop(L, 1);
    push_root(L, rt, ROOT_DEFAULT_CONTEXT);
  }
  return lua_touserdata(L, -1);
}

void failure_push_first_context(lua_State *L, const Runtime *rt, Index failure) {
  Index first = lua_gettop(L) + 1;
  Index link = first + 1;
  lua_pushvalue(L, failure);
  for (lua_pushvalue(L, failure); !lua_isnil(L, link); replace_with_user_value(L, FAILURE_CAUSE)) {
    bool is_placed = ((const Failure *)lua_touserdata(L, link))->is_placed;
    if (is_placed || failure_is_users(L, rt, link)) lua_copy(L, link, first);
  }
  failure_push_context(L, rt, first);
  lua_replace(L, first);
  lua_pop(L, 1);
}

/* [-1, +0, m] Adds the line of a label to `text`, unless it is nil or in the set `shown`. */
static void append_label(lua_State *L, Runtime *rt, Index text, Index shown) {
  Index label = lua_gettop(L);
  lua_pushvalue(L, label);
  if (!lua_isnil(L, label) && lua_rawget(L, shown) == LUA_TNIL) {
    lua_pushvalue(L, text);
    lua_pushliteral(L, "\nduring ");
    label_push_text(L, rt, label);
    lua_concat(L, 3);
    lua_replace(L, text);
    lua_pushvalue(L, shown);
    set_add(L, label);
  }
  lua_settop(L, label - 1);
}

void failure_append_labels(lua_State *L, Runtime *rt, Index failure) {
  Index text = lua_gettop(L);
  Index shown = text + 1;
  Index link = text + 2;
  Index label = text + 3;
  lua_newtable(L);
  for (lua_pushvalue(L, failure); !lua_isnil(L, link); replace_with_user_value(L, FAILURE_CAUSE)) {
    failure_push_context(L, rt, link);
    replace_with_user_value(L, CONTEXT_LABEL);
    label_push_outermost(L, rt, label);
    append_label(L, rt, text, shown);
    append_label(L, rt, text, shown);
  }
  lua_settop(L, text);
}
