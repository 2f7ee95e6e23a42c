#include "clock_choice.h"

#include "locals.h"
#include "ownership.h"

/* Its user value is the clock. It names realms by their ids, so that it keeps none alive. */
typedef struct ClockChoice {
  lua_Integer calling_realm, called_realm;
} ClockChoice;

static const void *choice_key(const Runtime *rt) {
  return &context_state(rt)->has_clocks;
}

/* [-0, +1, -] Pushes the choice of the context on top. It is a userdata only if there is one. */
static const ClockChoice *push_choice(lua_State *L, const Runtime *rt) {
  if (lua_getiuservalue(L, -1, CONTEXT_LOCALS) == LUA_TNIL) return NULL;
  lua_rawgetp(L, -1, choice_key(rt));
  lua_remove(L, -2);
  return lua_touserdata(L, -1);
}

/* [-2, +1, m] Replaces a context and a choice, or nil, with a context that has it. */
static void derive_with_choice(lua_State *L, Runtime *rt) {
  lua_pushlightuserdata(L, (void *)choice_key(rt));
  lua_insert(L, -2);
  context_derive_local(L, rt);
}

Clock *context_replace_with_clock(lua_State *L, const Runtime *rt) {
  const Realm *realm = ((const Context *)lua_touserdata(L, -1))->realm;
  const ClockChoice *choice = push_choice(L, rt);
  if (choice != NULL && (!realm->has_clock || realm->id == choice->calling_realm ||
                         realm->id == choice->called_realm)) {
    lua_remove(L, -2);
    replace_with_user_value(L, 1);
  } else {
    lua_pop(L, 1);
    replace_with_user_value(L, CONTEXT_REALM);
    replace_with_user_value(L, REALM_CLOCK);
  }
  return lua_touserdata(L, -1);
}

void context_choose_clock(lua_State *L, Runtime *rt, Index clock, Index callable) {
  context_push(L, rt);
  ClockChoice *choice = lua_newuserdatauv(L, sizeof *choice, 1);
  set_user_value(L, lua_gettop(L), 1, clock);
  choice->calling_realm = choice->called_realm = current_context(rt)->realm->id;
  if (context_state(rt)->has_realms && push_other_realm_of(L, rt, callable)) {
    choice->called_realm = ((const Realm *)lua_touserdata(L, -1))->id;
    lua_pop(L, 1);
  }
  derive_with_choice(L, rt);
  context_enter(L, rt);
}

void context_take_clock_choice(lua_State *L, Runtime *rt) {
  reserve_stack(L, 0);
  bool has_choice = push_choice(L, rt) != NULL;
  lua_remove(L, -2);
  if (has_choice)
    derive_with_choice(L, rt);
  else
    lua_pop(L, 1);
}

void context_drop_clock_choice(lua_State *L, Runtime *rt) {
  bool has_choice = push_choice(L, rt) != NULL;
  lua_pop(L, 1);
  if (!has_choice) return;
  lua_pushnil(L);
  derive_with_choice(L, rt);
}

void realm_set_clock(lua_State *L, Index realm) {
  ((Realm *)lua_touserdata(L, realm))->has_clock = !lua_isnil(L, -1);
  lua_setiuservalue(L, realm, REALM_CLOCK);
}
