/*
 * The only thing that all functions of a chunk share is the chunk's name, so the realm's id goes
 * there, after a NUL byte: messages and tracebacks stop at the NUL and show `[plugin] boot.lua`.
 * `lua_load` takes the name as a C string, so the chunk is compiled with a stand-in for the NUL,
 * dumped, patched and loaded again. A function without the mark, such as a stripped copy, has no
 * realm of its own, and runs in the one that is current.
 */
#include "ownership.h"

#include <stdlib.h>
#include <string.h>

#include "../base/shared_tables.h"
#include "context.h"

#define STAND_IN "\1"
#define ID_TAG "realm "
#define MAX_WRAPPERS 16

typedef struct Dump {
  char *bytes; /* NULL while it is only being measured */
  size_t size;
} Dump;

/* It may not use the stack, which Lua 5.5 resets when the dump ends. */
static int write_dump(lua_State *L, const void *bytes, size_t size, void *data) {
  (void)L;
  Dump *dump = data;
  if (dump->bytes != NULL && size > 0) memcpy(dump->bytes + dump->size, bytes, size);
  dump->size += size;
  return 0;
}

/* [-1, +1, m] Replaces a function with one whose chunk name has a NUL at `offset`. */
static int hide_id(lua_State *L, const char *chunk_name, size_t offset) {
  Dump measure = {NULL, 0};
  lua_dump(L, write_dump, &measure, false);
  Dump dump = {lua_newuserdatauv(L, measure.size, 0), 0};
  lua_insert(L, -2);
  lua_dump(L, write_dump, &dump, false);
  size_t length = strlen(chunk_name);
  char *found = dump.bytes;
  const char *last = found + dump.size - length;
  while (found < last && memcmp(found, chunk_name, length) != 0) found++;
  found[offset] = '\0';
  int status = luaL_loadbufferx(L, dump.bytes, dump.size, chunk_name, "b");
  lua_replace(L, -3);
  lua_pop(L, 1);
  return status;
}

/* Like `luaL_loadfile`, skips a byte order mark and a `#!` line, whose line break stays. */
static size_t preamble_size(const char *text, size_t size) {
  size_t start = size >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
  if (start == size || text[start] != '#') return start;
  const char *line_end = memchr(text + start, '\n', size - start);
  return line_end ? (size_t)(line_end - text) : size;
}

int realm_load(lua_State *L, Index realm, const char *text, size_t size, const char *name) {
  size_t skipped = preamble_size(text, size);
  text += skipped;
  size -= skipped;
  Index result = push_user_value(L, realm, REALM_NAME);
  if (*name == '=' || *name == '@') name++;
  const char *shown = lua_pushfstring(L, "=[%s] %s", lua_tostring(L, result), name);
  Realm *owner = lua_touserdata(L, realm);
  const char *marked =
      lua_pushfstring(L, "%s" STAND_IN ID_TAG "%I, %I", shown, owner->id, ++owner->chunk_count);
  int status = luaL_loadbufferx(L, text, size, marked, "t");
  if (status == LUA_OK)
    status = hide_id(L, marked, strlen(shown));
  else if (status == LUA_ERRSYNTAX)
    status = luaL_loadbufferx(L, text, size, shown, "t");
  if (status == LUA_OK) {
    lua_getiuservalue(L, realm, REALM_ENV);
    lua_setupvalue(L, -2, 1);
  }
  lua_replace(L, result);
  lua_settop(L, result);
  return status;
}

void wrapper_new(lua_State *L, Runtime *rt, lua_CFunction function) {
  lua_pushlightuserdata(L, &edit_context_state(rt)->wrapper_mark);
  push_closure(L, rt, function, WRAPPER_MARK - 1);
}

void push_wrapper(lua_State *L, Runtime *rt, lua_CFunction function, Index callable) {
  lua_pushvalue(L, callable);
  lua_pushvalue(L, callable);
  if (realm_of_function(L, rt) == NULL) lua_pushnil(L);
  wrapper_new(L, rt, function);
}

static int stand_for_function(lua_State *L) {
  (void)L;
  return 0;
}

void push_function_of_closed_realm(lua_State *L, Runtime *rt) {
  lua_pushcfunction(L, stand_for_function);
  push_root(L, rt, ROOT_CLOSED_REALM);
  wrapper_new(L, rt, stand_for_function);
}

void ownership_open(lua_State *L, Runtime *rt) {
  new_root_table(L, rt, ROOT_REALMS, "v");
  new_root_table(L, rt, ROOT_CLOSED_REALMS, NULL);
  lua_pushliteral(L, "__call");
  set_root(L, rt, ROOT_CALL);
}

void realm_register(lua_State *L, Runtime *rt, Realm *realm) {
  realm->id = edit_context_state(rt)->realm_ids++;
  lua_pushinteger(L, realm->id);
  lua_pushvalue(L, -2);
  set_in_root_table(L, rt, ROOT_REALMS);
}

void realm_note_maker(lua_State *L, Runtime *rt, Realm *realm) {
  context_push_part(L, rt, CONTEXT_REALM);
  realm->maker = lua_touserdata(L, -1);
  realm->memory = realm->maker->memory;
  lua_setiuservalue(L, -2, REALM_MAKER);
  edit_context_state(rt)->has_realms = true;
}

void realm_set_closed_stand_in(lua_State *L, Runtime *rt) {
  set_root(L, rt, ROOT_CLOSED_REALM);
}

void realm_remember_closed(lua_State *L, Runtime *rt, lua_Integer id) {
  push_root(L, rt, ROOT_CLOSED_REALMS);
  lua_rawgeti(L, -1, id / 64 + 1);
  lua_Unsigned bits = (lua_Unsigned)lua_tointeger(L, -1) | (lua_Unsigned)1 << (id & 63);
  lua_pushinteger(L, (lua_Integer)bits);
  lua_rawseti(L, -3, id / 64 + 1);
  lua_pop(L, 2);
}

/* [-1, +1, -] Replaces a Lua function with its realm, or with nil. */
static void find_by_chunk_name(lua_State *L, Runtime *rt) {
  lua_Debug info;
  lua_getinfo(L, ">S", &info);
  size_t shown = strlen(info.source);
  if (shown == info.srclen || strncmp(info.source + shown + 1, ID_TAG, strlen(ID_TAG)) != 0) {
    lua_pushnil(L);
    return;
  }
  lua_Integer id = strtoll(info.source + shown + 1 + strlen(ID_TAG), NULL, 10);
  push_root(L, rt, ROOT_REALMS);
  if (lua_rawgeti(L, -1, id) == LUA_TNIL) {
    /* A function that names no global does not keep its realm alive. */
    push_root(L, rt, ROOT_CLOSED_REALMS);
    lua_rawgeti(L, -1, id / 64 + 1);
    bool was_closed = ((lua_Unsigned)lua_tointeger(L, -1) >> (id & 63)) & 1U;
    lua_pop(L, 3);
    if (was_closed)
      push_root(L, rt, ROOT_CLOSED_REALM);
    else
      lua_pushnil(L);
  }
  lua_remove(L, -2);
}

/* [-1, +1, -] Replaces a wrapper with an upvalue, and any other C function with nil. */
static void unwrap(lua_State *L, const Runtime *rt, int upvalue) {
  Index function = lua_gettop(L);
  if (lua_getupvalue(L, function, WRAPPER_MARK) &&
      lua_touserdata(L, -1) == &context_state(rt)->wrapper_mark)
    lua_getupvalue(L, function, upvalue);
  else
    lua_pushnil(L);
  lua_replace(L, function);
  lua_settop(L, function);
}

/* [-1, +1, -] Replaces a value with its `__call`, if it has one. Runs no finalizer. */
static bool follow_call(lua_State *L, const Runtime *rt) {
  if (!lua_getmetatable(L, -1)) return false;
  push_root(L, rt, ROOT_CALL);
  bool has_call = lua_rawget(L, -2) != LUA_TNIL;
  if (has_call) lua_copy(L, -1, -3);
  lua_pop(L, 2);
  return has_call;
}

void unwrap_function(lua_State *L, const Runtime *rt) {
  for (int i = 0; i < MAX_WRAPPERS; i++) {
    if (lua_iscfunction(L, -1))
      unwrap(L, rt, WRAPPER_CALLABLE);
    else if (!follow_call(L, rt))
      return;
  }
}

Realm *realm_of_function(lua_State *L, Runtime *rt) {
  for (int i = 0; i < MAX_WRAPPERS && !lua_isfunction(L, -1); i++) {
    if (!follow_call(L, rt)) break;
  }
  Realm *realm = NULL;
  if (lua_isfunction(L, -1)) {
    if (lua_iscfunction(L, -1))
      unwrap(L, rt, WRAPPER_REALM);
    else
      find_by_chunk_name(L, rt);
    realm = lua_touserdata(L, -1);
  }
  if (realm == NULL) lua_pop(L, 1);
  return realm;
}

bool push_other_realm_of(lua_State *L, Runtime *rt, Index callable) {
  lua_pushvalue(L, callable);
  const Realm *realm = realm_of_function(L, rt);
  if (realm == current_context(rt)->realm) lua_pop(L, 1);
  return realm != NULL && realm != current_context(rt)->realm;
}
