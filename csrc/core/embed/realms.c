#include <string.h>

#include "../context/context.h"
#include "../realm/realm.h"
#include "../realm/usage.h"
#include "embed.h"

void mt_realm_new(lua_State *L, const char *name, int queue, double time_limit_ms) {
  mt_realm_new_with_path(L, name, queue, time_limit_ms, NULL);
}

void mt_realm_new_with_path(lua_State *L, const char *name, int queue, double time_limit_ms,
                            const char *path) {
  embed_runtime(L);
  if (queue != 0) queue = lua_absindex(L, queue);
  lua_createtable(L, 0, 4);
  lua_pushstring(L, name);
  lua_setfield(L, -2, "name");
  lua_pushstring(L, path);
  lua_setfield(L, -2, "path");
  if (queue != 0) {
    lua_pushvalue(L, queue);
    lua_setfield(L, -2, "queue");
  }
  if (time_limit_ms != 0) {
    set_number(L, "timeLimitMs", time_limit_ms);
  }
  mt_realm_new_with_options(L);
}

void mt_realm_new_with_options(lua_State *L) {
  embed_call(L, "Realm", "new", 1, 1);
}

mt_usage mt_realm_stats(lua_State *L, int realm) {
  embed_check_type(L, realm, TYPE_REALM, __func__);
  Usage usage = usage_of_realm(L, embed_runtime(L), lua_absindex(L, realm));
  return (mt_usage){usage.time_ms, usage.bytes, usage.calls, usage.timers};
}

void mt_push_current_realm(lua_State *L) {
  embed_call(L, NULL, "currentRealm", 0, 1);
}

void mt_realm_push_env(lua_State *L, int realm) {
  embed_check_type(L, realm, TYPE_REALM, __func__);
  lua_getiuservalue(L, realm, REALM_ENV);
}

void mt_realm_push_queue(lua_State *L, int realm) {
  embed_call_method(L, realm, "queue", 0, 1);
}

void mt_realm_set_queue(lua_State *L, int realm, int queue) {
  realm = lua_absindex(L, realm);
  lua_pushvalue(L, queue);
  embed_call_method(L, realm, "setQueue", 1, 0);
}

void mt_realm_bind(lua_State *L, int realm) {
  embed_call_method(L, realm, "bind", 1, 1);
}

typedef struct Script {
  const char *text;
  size_t size;
  const char *name;
} Script;

/* [-0, +n, e] The realm is at index 1. */
static int call_with_script(lua_State *L, const Script *script, const char *method) {
  lua_pushlstring(L, script->text, script->size);
  lua_pushstring(L, script->name);
  embed_call_method(L, 1, method, 2, LUA_MULTRET);
  return lua_gettop(L) - 1;
}

static int attempt_load(lua_State *L, void *script) {
  return call_with_script(L, script, "load") == 1 ? 1 : lua_error(L);
}

static int attempt_eval(lua_State *L, void *script) {
  return call_with_script(L, script, "eval");
}

mt_status mt_realm_load(lua_State *L, int realm, const char *text, size_t size, const char *name) {
  lua_pushvalue(L, realm);
  return embed_try(L, attempt_load, &(Script){text, size, name}, 1, 1);
}

mt_status mt_realm_eval(lua_State *L, int realm, const char *text, size_t size, const char *name,
                        int results) {
  lua_pushvalue(L, realm);
  return embed_try(L, attempt_eval, &(Script){text, size, name}, 1, results);
}

mt_status mt_realm_call(lua_State *L, int realm, int arguments, int results) {
  return embed_try_method(L, realm, "call", arguments + 1, results);
}

/* Even calling the method may need memory, so the realm is marked first. Lua calls it a
 * stack overflow when the stack cannot grow for lack of memory. */
mt_status mt_realm_close(lua_State *L, int realm) {
  Runtime *rt = runtime_find(L);
  Realm *state = rt != NULL ? test_type(L, rt, realm, TYPE_REALM) : NULL;
  bool can_close = state != NULL && state != context_state(rt)->main_realm;
  if (can_close) realm_mark_closed(rt, state);
  mt_status status = embed_try_method(L, realm, "close", 0, 0);
  if (status != MT_ERROR || !can_close || !state->needs_unwinding) return status;
  const char *reason = lua_type(L, -2) == LUA_TSTRING ? lua_tostring(L, -2) : "";
  if (strcmp(reason, "not enough memory") != 0 && !strstr(reason, "stack overflow (too many"))
    return status;
  lua_pop(L, 2);
  return MT_OK;
}
