#include "member.h"

#include <stdlib.h>

Node *member_new_in_scope(lua_State *L, Runtime *rt, Kind kind, Index scope) {
  enum { CONTEXT_SLOT = SLOT_NUMBER(MEMBER_WORK) + 1 };
  Member *member = lua_newuserdatauv(L, member_size(rt), CONTEXT_SLOT);
  member->node = (Node){.kind = kind};
  member->serial = next_serial(rt);
  push_metatable(L, rt, TYPE_PROMISE);
  lua_setmetatable(L, -2);
  lua_pushvalue(L, scope);
  node_set_context(L, &member->node, CONTEXT_SLOT);
  return &member->node;
}

typedef struct Age {
  uint64_t serial;
  int position;
} Age;

static int compare_ages(const void *left, const void *right) {
  uint64_t a = ((const Age *)left)->serial;
  uint64_t b = ((const Age *)right)->serial;
  return (a > b) - (a < b);
}

void members_sort(lua_State *L, int count) {
  if (count < 2) return;
  Index unsorted = lua_gettop(L);
  Age *order = lua_newuserdatauv(L, (size_t)count * sizeof *order, 0);
  for (int i = 0; i < count; i++) {
    lua_rawgeti(L, unsorted, i + 1);
    order[i] = (Age){member_at(L, lua_gettop(L))->serial, i + 1};
    lua_pop(L, 1);
  }
  qsort(order, (size_t)count, sizeof *order, compare_ages);
  lua_createtable(L, count, 0);
  for (int i = 0; i < count; i++) {
    lua_rawgeti(L, unsorted, order[i].position);
    lua_rawseti(L, -2, i + 1);
  }
  lua_replace(L, unsorted);
  lua_settop(L, unsorted);
}
