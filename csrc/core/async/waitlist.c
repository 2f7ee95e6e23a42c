#include "waitlist.h"

#include "state.h"

enum { WAITLIST_TABLE = 1 };

Waitlist *waitlist_new(lua_State *L, Runtime *rt) {
  Waitlist *list = push_object(L, rt, TYPE_WAITLIST, sizeof *list, WAITLIST_TABLE);
  list->line = FIFO_EMPTY;
  lua_newtable(L);
  lua_setiuservalue(L, -2, WAITLIST_TABLE);
  return list;
}

void waitlist_add(lua_State *L, Index index, Index promise) {
  Waitlist *list = lua_touserdata(L, index);
  Index table = push_user_value(L, index, WAITLIST_TABLE);
  lua_pushvalue(L, promise);
  fifo_push(L, &list->line, table);
  lua_pop(L, 1);
}

/* An operation that is set aside has left the line, until the job that rejoins it has run. */
static bool still_waits(const Node *promise) {
  return promise->outcome == OUTCOME_PENDING && !promise->is_resolved &&
         promise->role != ROLE_ASIDE && promise->role != ROLE_OF_KIND;
}

/* The line may be rebuilt on the way, which is why this starts from its end. */
void waitlist_thin(lua_State *L, Runtime *rt, Index owner, int line, WaiterAction act) {
  reserve_stack(L, 0);
  Index index = push_user_value(L, owner, line);
  Waitlist *list = lua_touserdata(L, index);
  for (lua_Integer offset = fifo_size(&list->line); offset-- > 0; lua_settop(L, index)) {
    if (offset >= fifo_size(&list->line)) continue;
    lua_rawgeti(L, push_user_value(L, index, WAITLIST_TABLE), list->line.first + offset);
    if (still_waits(node_at(L, -1))) act(L, rt, owner, index);
  }
  list->kept = fifo_size(&list->line);
  lua_pop(L, 1);
}

Node *waitlist_take(lua_State *L) {
  Index index = lua_gettop(L);
  Waitlist *list = lua_touserdata(L, index);
  Node *found = NULL;
  lua_getiuservalue(L, index, WAITLIST_TABLE);
  while (found == NULL && fifo_size(&list->line) > 0) {
    fifo_pop(L, &list->line, index + 1);
    if (list->kept > 0) list->kept--;
    if (still_waits(node_at(L, -1)))
      found = node_at(L, -1);
    else
      lua_pop(L, 1);
  }
  lua_copy(L, -1, index);
  lua_settop(L, found != NULL ? index : index - 1);
  return found;
}

void waitlist_note_departure(lua_State *L, Index index) {
  Waitlist *list = lua_touserdata(L, index);
  if (++list->departures > fifo_size(&list->line) / 2) waitlist_rebuild(L, index);
}

void waitlist_rebuild(lua_State *L, Index index) {
  Waitlist *list = lua_touserdata(L, index);
  lua_Integer room = fifo_size(&list->line);
  if (!try_to_push_list(L, room)) return;
  Index rebuilt = lua_gettop(L);
  Index table = push_user_value(L, index, WAITLIST_TABLE);
  Fifo line = FIFO_EMPTY;
  for (lua_Integer key = list->line.first; key < list->line.end; key++) {
    lua_rawgeti(L, table, key);
    if (still_waits(node_at(L, -1)))
      fifo_push(L, &line, rebuilt);
    else
      lua_pop(L, 1);
  }
  lua_pop(L, 1);
  lua_setiuservalue(L, index, WAITLIST_TABLE);
  *list = (Waitlist){.line = line};
}

void waitlist_trim(lua_State *L, Index list) {
  fifo_trim(L, &((Waitlist *)lua_touserdata(L, list))->line, list, WAITLIST_TABLE);
}
