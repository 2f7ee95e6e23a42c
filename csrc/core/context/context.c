#include "context.h"

/* [-4, +1, m] Replaces four parts with a context. */
static Context *make_context(lua_State *L, const Runtime *rt) {
  Index before_parts = lua_gettop(L) - CONTEXT_LABEL;
  Context *context = lua_newuserdatauv(L, sizeof *context, CONTEXT_METATABLE);
  *context = (Context){.realm = lua_touserdata(L, before_parts + CONTEXT_REALM),
                       .scope = lua_touserdata(L, before_parts + CONTEXT_SCOPE),
                       .has_locals = !lua_isnil(L, before_parts + CONTEXT_LOCALS),
                       .has_label = !lua_isnil(L, before_parts + CONTEXT_LABEL)};
  context->is_in_realm = context->realm != context_state(rt)->main_realm;
  context->is_cancellable = context->is_in_realm || context->scope != NULL;
  lua_insert(L, before_parts + 1);
  for (int part = CONTEXT_LABEL; part >= CONTEXT_REALM; part--) {
    lua_setiuservalue(L, before_parts + 1, part);
  }
  return context;
}

void contexts_open(lua_State *L, Runtime *rt, void (*realm_changed)(lua_State *, Runtime *)) {
  ContextState *state = edit_context_state(rt);
  state->realm_changed = realm_changed;
  state->main_realm = lua_touserdata(L, -1);
  lua_pushvalue(L, -1);
  set_root(L, rt, ROOT_MAIN_REALM);
  lua_settop(L, lua_gettop(L) + CONTEXT_LABEL - CONTEXT_REALM);
  Context *context = make_context(L, rt);
  context->promise_count = PROMISES_BEFORE_METATABLE;
  context->metatable_reference = rt->metatables[TYPE_PROMISE];
  state->current = state->default_context = context;
  lua_pushvalue(L, -1);
  set_root(L, rt, ROOT_DEFAULT_CONTEXT);
  set_root(L, rt, ROOT_CONTEXT);
}

/* [-0, +0, m] */
static void make_metatable(lua_State *L, Runtime *rt) {
  enum { FIELDS = 6 };
  Index context = lua_gettop(L) + 1;
  Index plain = context + 1;
  Index metatable = context + 2;
  context_push(L, rt);
  push_metatable(L, rt, TYPE_PROMISE);
  lua_createtable(L, 0, FIELDS);
  copy_fields(L, plain);
  lua_pushvalue(L, context);
  lua_rawsetp(L, metatable, rt);
  Context *state = lua_touserdata(L, context);
  if (state->metatable == NULL) {
    state->metatable = lua_topointer(L, metatable);
    lua_setiuservalue(L, context, CONTEXT_METATABLE);
  }
  lua_settop(L, context - 1);
}

/* A finalizer that runs during the allocation may leave another context behind. */
void context_install_metatable(lua_State *L, Runtime *rt) {
  ContextState *state = edit_context_state(rt);
  luaL_checkstack(L, CONTEXT_METATABLE + 2, NULL);
  while (current_context(rt)->metatable_reference == 0 && current_context(rt)->metatable == NULL)
    make_metatable(L, rt);
  if (current_context(rt)->metatable_reference != 0) return;
  if (state->metatable_context != NULL) state->metatable_context->metatable_reference = 0;
  context_push_part(L, rt, CONTEXT_METATABLE);
  set_root(L, rt, ROOT_PROMISE_METATABLE);
  state->metatable_context = current_context(rt);
  state->promise_metatable = current_context(rt)->metatable;
  current_context(rt)->metatable_reference = rt->roots[ROOT_PROMISE_METATABLE];
}

void context_uninstall_metatable(lua_State *L, Runtime *rt) {
  ContextState *state = edit_context_state(rt);
  if (state->metatable_context == NULL) return;
  state->metatable_context->metatable_reference = 0;
  state->metatable_context = NULL;
  state->promise_metatable = NULL;
  clear_root(L, rt, ROOT_PROMISE_METATABLE);
}

void context_derive(lua_State *L, Runtime *rt, int part) {
  Index value = lua_gettop(L);
  Index base = value - 1;
  for (int each = CONTEXT_REALM; each <= CONTEXT_LABEL; each++) lua_getiuservalue(L, base, each);
  if (!lua_rawequal(L, value, value + part)) {
    lua_copy(L, value, value + part);
    bool is_default = lua_touserdata(L, value + CONTEXT_REALM) == context_state(rt)->main_realm &&
                      lua_isnil(L, value + CONTEXT_SCOPE) && lua_isnil(L, value + CONTEXT_LOCALS) &&
                      lua_isnil(L, value + CONTEXT_LABEL);
    if (is_default)
      push_root(L, rt, ROOT_DEFAULT_CONTEXT);
    else
      make_context(L, rt);
    lua_replace(L, base);
  }
  lua_settop(L, base);
}

void context_change(lua_State *L, Runtime *rt, int part) {
  context_push(L, rt);
  lua_insert(L, -2);
  context_derive(L, rt, part);
  context_enter(L, rt);
}

void context_push_restorer(lua_State *L, Runtime *rt, int part) {
  *(int *)push_object(L, rt, TYPE_RESTORER, sizeof part, 1) = part;
  context_push(L, rt);
  lua_setiuservalue(L, -2, 1);
}

/* Unless a coroutine has left a call half done, this allocates nothing and so cannot fail. */
void context_restore_part(lua_State *L, Runtime *rt, Index earlier, int part) {
  if (context_differs_only_in(L, rt, earlier, part)) {
    lua_pushvalue(L, earlier);
    context_enter(L, rt);
  } else {
    lua_getiuservalue(L, earlier, part);
    context_change(L, rt, part);
  }
}

int context_restore(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  const int *part = test_type(L, rt, 1, TYPE_RESTORER);
  luaL_argexpected(L, part != NULL, 1, "Restorer");
  context_restore_part(L, rt, push_user_value(L, 1, 1), *part);
  return 0;
}

static int return_above_restorer(lua_State *L, int status, lua_KContext unused) {
  (void)status, (void)unused;
  return lua_gettop(L) - 2;
}

int context_call_then_restore(lua_State *L) {
  lua_toclose(L, 2);
  lua_callk(L, lua_gettop(L) - 3, LUA_MULTRET, 0, return_above_restorer);
  return return_above_restorer(L, LUA_OK, 0);
}

typedef struct Protected {
  Runtime *rt;
  Rest rest;
  int variant;
} Protected;

static int run_protected(lua_State *L) {
  Protected call = *(Protected *)lua_touserdata(L, -1);
  lua_pop(L, 1);
  return call.rest(L, call.rt, call.variant);
}

int context_return_to_caller(lua_State *L, int status, lua_KContext unused) {
  (void)unused;
  int count = lua_gettop(L) - 1;
  if (count > 1) reserve_stack(L, 0);
  lua_pushvalue(L, 1);
  context_enter(L, upvalue_runtime(L));
  return status == LUA_OK || status == LUA_YIELD ? count : lua_error(L);
}

int context_protect(lua_State *L, Runtime *rt, Rest rest, int variant) {
  Protected call = {rt, rest, variant};
  context_push(L, rt);
  lua_pushcfunction(L, run_protected);
  lua_rotate(L, 1, 2);
  lua_pushlightuserdata(L, &call);
  int status = lua_pcallk(L, lua_gettop(L) - 2, 1, 0, 0, context_return_to_caller);
  return context_return_to_caller(L, status, 0);
}

bool run_below_top_level(lua_State *L, Runtime *rt, Body body, void *data, int n) {
  BoundaryCall crossing = {rt, body, data};
  Index context = lua_gettop(L) - n + 1;
  context_push(L, rt);
  lua_pushcfunction(L, rt->boundary);
  lua_pushlightuserdata(L, &crossing);
  lua_rotate(L, context, 3);
  context_reset(L, rt);
  int status = call_below_top_level(L, rt, n + 1, 0, 0, "a promise handler or a microtask");
  lua_rotate(L, context, -1);
  context_enter(L, rt);
  return status == LUA_OK;
}

/* [-0, +0, -] Copies one part of the current context to the one on top. */
static void inherit_part(lua_State *L, const Runtime *rt, int part) {
  context_push_part(L, rt, part);
  lua_setiuservalue(L, -2, part);
}

void context_init_inside(lua_State *L, const Runtime *rt, Context *context) {
  *context = (Context){.realm = current_context(rt)->realm,
                       .scope = (Scope *)context,
                       .has_locals = current_context(rt)->has_locals,
                       .has_label = current_context(rt)->has_label,
                       .is_in_realm = current_context(rt)->is_in_realm,
                       .is_cancellable = true};
  lua_pushvalue(L, -1);
  lua_setiuservalue(L, -2, CONTEXT_SCOPE);
  if (context->is_in_realm)
    context_push_part(L, rt, CONTEXT_REALM);
  else
    push_root(L, rt, ROOT_MAIN_REALM);
  lua_setiuservalue(L, -2, CONTEXT_REALM);
  if (context->has_locals) inherit_part(L, rt, CONTEXT_LOCALS);
  if (context->has_label) inherit_part(L, rt, CONTEXT_LABEL);
}

void context_label_scope(lua_State *L, Runtime *rt, Index label) {
  context_push(L, rt);
  lua_pushvalue(L, label);
  lua_setiuservalue(L, -2, CONTEXT_LABEL);
  current_context(rt)->has_label = true;
  if ((Context *)current_context(rt)->scope == current_context(rt)) return;
  replace_with_user_value(L, CONTEXT_SCOPE);
  set_user_value(L, lua_gettop(L), CONTEXT_LABEL, label);
  ((Context *)current_context(rt)->scope)->has_label = true;
}

bool context_differs_only_in(lua_State *L, Runtime *rt, Index other, int part) {
  bool is_same = true;
  for (int each = CONTEXT_REALM; is_same && each <= CONTEXT_LABEL; each++) {
    if (each == part) continue;
    context_push_part(L, rt, each);
    lua_getiuservalue(L, other, each);
    is_same = lua_rawequal(L, -1, -2);
    lua_pop(L, 2);
  }
  return is_same;
}
