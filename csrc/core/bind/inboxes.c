#include "../async/scope.h"
#include "../sync/inbox.h"
#include "bind.h"

static int lib_new_inbox(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  inbox_new(L, upvalue_runtime(L), 1);
  return 1;
}

/* [-?, +?, v] Leaves the inbox and one argument on the stack. */
HOT Runtime *check_inbox(lua_State *L, const char *method) {
  Runtime *rt = upvalue_runtime(L);
  check_self(L, rt, TYPE_INBOX, method);
  lua_settop(L, 2);
  return rt;
}

static int lib_inbox_expect(lua_State *L) {
  inbox_expect(L, check_inbox(L, "expect"), 1, 2);
  return 1;
}

static int lib_inbox_post(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_self(L, rt, TYPE_INBOX, "post");
  int top = lua_gettop(L);
  if (top != 2 && top != 3) lua_settop(L, top < 2 ? 2 : 3);
  lua_pushboolean(L, inbox_post(L, rt, 1));
  return 1;
}

static int lib_inbox_resolve(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_self(L, rt, TYPE_INBOX, "resolve");
  inbox_settle(L, rt, 1, false);
  return 0;
}

static int lib_inbox_reject(lua_State *L) {
  Runtime *rt = check_inbox(L, "reject");
  reserve_stack(L, 0);
  inbox_settle(L, rt, 1, true);
  return 0;
}

static int lib_inbox_is_wanted(lua_State *L) {
  lua_pushboolean(L, inbox_is_wanted(L, check_inbox(L, "isWanted"), 1));
  return 1;
}

static int lib_inbox_peek(lua_State *L) {
  const Runtime *rt = check_inbox(L, "peek");
  inbox_push_promise(L, 1);
  if (lua_isnil(L, -1)) return 1;
  node_push_context(L, rt, lua_gettop(L));
  if (replace_with_user_value(L, CONTEXT_SCOPE) != LUA_TNIL) replace_with_user_value(L, SCOPE_ROOT);
  return 2;
}

void bind_inboxes(lua_State *L, Runtime *rt) {
  static const luaL_Reg functions[] = {{"newInbox", lib_new_inbox}, {NULL, NULL}};
  static const luaL_Reg methods[] = {{"expect", lib_inbox_expect},
                                     {"post", lib_inbox_post},
                                     {"resolve", lib_inbox_resolve},
                                     {"reject", lib_inbox_reject},
                                     {"peek", lib_inbox_peek},
                                     {"isWanted", lib_inbox_is_wanted},
                                     {NULL, NULL}};
  add_functions(L, rt, functions);
  define_type(L, rt, TYPE_INBOX, "Inbox", methods, NULL);
}
