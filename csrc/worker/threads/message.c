/* Messages, and the boxes that own them while they are in a state. */
#include <stdlib.h>

#include "threads.h"

#define MESSAGE_TYPE "microtask.worker.Message"

static const char *const KIND_NAMES[] = {"call",     "cancel",  "dropped", "fulfilled", "rejected",
                                         "retiring", "covered", "failed",  "ended",     NULL};

Message *message_new(MessageKind kind, lua_Integer id, size_t capacity) {
  Message *message = malloc(sizeof *message + capacity);
  if (message != NULL) *message = (Message){.kind = kind, .id = id, .capacity = capacity};
  return message;
}

/* Without its metatable the box costs the collector no call of a finalizer. */
void discard_box(lua_State *L, int index) {
  Message **box = lua_touserdata(L, index);
  message_free(*box);
  *box = NULL;
  lua_pushnil(L);
  lua_setmetatable(L, index);
}

int threads_discard(lua_State *L) {
  if (luaL_testudata(L, 1, MESSAGE_TYPE) != NULL) discard_box(L, 1);
  return 0;
}

Message **push_box(lua_State *L) {
  Message **box = lua_newuserdatauv(L, sizeof(Message *), 0);
  *box = NULL;
  if (luaL_getmetatable(L, MESSAGE_TYPE) == LUA_TNIL) {
    /* It is registered only once it is whole, since memory may run out. */
    lua_pop(L, 1);
    lua_createtable(L, 0, 1);
    lua_pushcfunction(L, threads_discard);
    lua_setfield(L, -2, "__gc");
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, MESSAGE_TYPE);
  }
  lua_setmetatable(L, -2);
  return box;
}

Message **push_spare_box(lua_State *L) {
  Message **box = lua_touserdata(L, SPARE_BOX);
  if (box != NULL && *box == NULL) {
    lua_pushvalue(L, SPARE_BOX);
    return box;
  }
  box = push_box(L);
  lua_copy(L, -1, SPARE_BOX);
  return box;
}

Message **check_box(lua_State *L, int argument) {
  Message **box = luaL_checkudata(L, argument, MESSAGE_TYPE);
  luaL_argcheck(L, *box != NULL, argument, "it has been used");
  return box;
}

Message *take_addressed(lua_State *L, int argument) {
  MessageKind kind = (MessageKind)luaL_checkoption(L, argument - 2, NULL, KIND_NAMES);
  lua_Integer id = luaL_checkinteger(L, argument - 1);
  Message **box = check_box(L, argument);
  Message *message = *box;
  *box = NULL;
  discard_box(L, argument);
  message->kind = kind; /* NOLINT(clang-analyzer-core.NullDereference): `check_box` has raised */
  message->id = id;
  return message;
}

/* The argument points at the message, which it takes. */
static int push_contents(lua_State *L) {
  Message **message = lua_touserdata(L, 1);
  lua_pushstring(L, KIND_NAMES[(*message)->kind]);
  lua_pushinteger(L, (*message)->id);
  if ((*message)->kind == MESSAGE_ENDED) {
    lua_pushlstring(L, (*message)->bytes, (*message)->size);
  } else {
    *push_box(L) = *message;
    *message = NULL;
  }
  return 3;
}

void message_deliver(lua_State *L, const char *key, Message *message) {
  lua_pushcfunction(L, push_contents);
  lua_pushlightuserdata(L, &message);
  int status = lua_pcall(L, 1, 3, 0);
  message_free(message);
  if (status != LUA_OK) lua_error(L);
  lua_getfield(L, LUA_REGISTRYINDEX, key);
  lua_insert(L, -4);
  lua_call(L, 3, 0);
}

static void deliver_to_maker(lua_State *L, void *message) {
  if (L != NULL)
    message_deliver(L, MAKER_LISTENER, message);
  else
    message_free(message);
}

void message_post(mt_remote *maker, Message *message) {
  if (!mt_post(maker, deliver_to_maker, message)) message_free(message);
}
