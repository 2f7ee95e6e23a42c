#include "embed.h"

void mt_weak_ref_new(lua_State *L) {
  embed_call(L, "WeakRef", "new", 1, 1);
}

int mt_weak_ref_deref(lua_State *L, int weak_ref) {
  embed_call_method(L, weak_ref, "deref", 0, 1);
  return lua_type(L, -1);
}

void mt_registry_new(lua_State *L, mt_callback callback, void *data) {
  embed_push_callback(L, callback, data);
  embed_call(L, "FinalizationRegistry", "new", 1, 1);
}

void mt_registry_register(lua_State *L, int registry) {
  embed_call_method(L, registry, "register", 3, 0);
}

int mt_registry_unregister(lua_State *L, int registry) {
  embed_call_method(L, registry, "unregister", 1, 1);
  int was_waiting = lua_toboolean(L, -1);
  lua_pop(L, 1);
  return was_waiting;
}
