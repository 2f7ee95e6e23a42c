/* Promises that the host settles. Each is a cancellable operation, kept in ROOT_TICKETS. */
#include "../base/errors.h"
#include "../loop/loop.h"
#include "../loop/mailbox.h"
#include "embed.h"

enum { TICKET_RESOLVE = 1, TICKET_REJECT, TICKET_CANCEL };

/* Upvalue 2 is the ticket, and 3 the host's callback or nil. */
static int cancel_ticket(lua_State *L) {
  if (!loop_take_ticket(L, upvalue_runtime(L), lua_tointeger(L, lua_upvalueindex(2)))) return 0;
  lua_pushvalue(L, lua_upvalueindex(3));
  lua_pushvalue(L, 1);
  if (!lua_isnil(L, -2)) lua_call(L, 1, 0);
  return 0;
}

/* The start of the operation. Upvalue 2 is the ticket, and 3 the function that stops it. */
static int issue_ticket(lua_State *L) {
  lua_pushvalue(L, lua_upvalueindex(3));
  lua_createtable(L, TICKET_CANCEL, 0);
  for (int which = TICKET_RESOLVE; which <= TICKET_CANCEL; which++) {
    lua_pushvalue(L, which);
    lua_rawseti(L, -2, which);
  }
  loop_add_ticket(L, upvalue_runtime(L), lua_tointeger(L, lua_upvalueindex(2)));
  return 1;
}

mt_ticket mt_promise_new(lua_State *L, mt_callback on_cancel, void *data) {
  Runtime *rt = embed_runtime(L);
  mt_ticket ticket = (mt_ticket)next_serial(rt);
  lua_pushinteger(L, ticket);
  lua_pushinteger(L, ticket);
  if (on_cancel != NULL)
    embed_push_callback(L, on_cancel, data);
  else
    lua_pushnil(L);
  push_closure(L, rt, cancel_ticket, 2);
  push_closure(L, rt, issue_ticket, 2);
  embed_call(L, NULL, "cancellable", 1, 1);
  push_root(L, rt, ROOT_TICKETS);
  bool is_issued = lua_rawgeti(L, -1, ticket) != LUA_TNIL;
  lua_pop(L, 2);
  return is_issued ? ticket : 0;
}

/* [-n, +0, v] */
static bool settle_ticket(lua_State *L, mt_ticket ticket, int which, int n) {
  Runtime *rt = embed_runtime(L);
  if (!loop_take_ticket(L, rt, ticket)) {
    lua_pop(L, n);
    return false;
  }
  /* Even with no job to run, the loop may now have nothing left to wait for. */
  if (loop_state(rt)->settings.is_watched && rt->depth == 0 && !rt->closed)
    wakeup_send(&loop_state(rt)->mailbox->wakeup);
  lua_rawgeti(L, -1, which);
  lua_remove(L, -2);
  lua_insert(L, -(n + 1));
  lua_call(L, n, 0);
  return true;
}

int mt_resolve(lua_State *L, mt_ticket ticket, int values) {
  return settle_ticket(L, ticket, TICKET_RESOLVE, values);
}

int mt_reject(lua_State *L, mt_ticket ticket) {
  return settle_ticket(L, ticket, TICKET_REJECT, 1);
}

/* They are listed first, since an `on_cancel` that made a ticket would upset the traversal. */
static int cancel_all_tickets(lua_State *L) {
  enum { REASON = 1, TICKETS, PENDING, TICKET };
  Runtime *rt = embed_runtime(L);
  push_error(L, rt, "ClosedError", "the Lua state is closing");
  push_root(L, rt, ROOT_TICKETS);
  lua_newtable(L);
  lua_Integer count = 0;
  for (lua_pushnil(L); lua_next(L, TICKETS); lua_settop(L, TICKET)) {
    lua_rawgeti(L, -1, TICKET_CANCEL);
    lua_rawseti(L, PENDING, ++count);
  }
  for (lua_Integer i = 1; i <= count; i++, lua_settop(L, PENDING)) {
    lua_rawgeti(L, PENDING, i);
    lua_pushvalue(L, REASON);
    lua_pcall(L, 1, 0, 0);
  }
  return 0;
}

void mt_on_close(lua_State *L, mt_callback callback, void *data) {
  Runtime *rt = embed_runtime(L);
  if (callback != NULL)
    embed_push_callback(L, callback, data);
  else
    lua_pushnil(L);
  loop_set_value(L, rt, LOOP_CLOSE_LISTENER);
  lua_pushcfunction(L, cancel_all_tickets);
  loop_set_value(L, rt, LOOP_CANCEL_TICKETS);
  loop_settings(rt)->is_quiet = true;
}
