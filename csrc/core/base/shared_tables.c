#include "shared_tables.h"

#include "ledger.h"

void set_in_root_table(lua_State *L, const Runtime *rt, Root table) {
  push_root(L, rt, table);
  lua_insert(L, -3);
  AccountId payer = ledger_suspend(rt);
  lua_rawset(L, -3);
  ledger_resume(rt, payer);
  lua_pop(L, 1);
}

int push_from_root_table(lua_State *L, const Runtime *rt, Root table, Index key) {
  push_root(L, rt, table);
  lua_pushvalue(L, key);
  int type = lua_rawget(L, -2);
  lua_remove(L, -2);
  return type;
}

void add_to_root_set(lua_State *L, const Runtime *rt, Root set, Index value) {
  lua_pushvalue(L, value);
  lua_pushboolean(L, true);
  set_in_root_table(L, rt, set);
}
