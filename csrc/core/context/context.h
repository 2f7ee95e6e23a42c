/*
 * A context is what travels with a job: its realm, its cancellation scope, its AsyncLocal values,
 * and the label that names its work in reports. Once work has begun in a context, it never changes.
 * There is always a current one, and the default one has the main realm and nothing else.
 *
 * Every promise remembers the context that it was made in. A slot for that would make each promise
 * a sixth larger, so a context that makes many gives them a metatable of its own, which holds the
 * context under the runtime's address. The one last used waits in ROOT_PROMISE_METATABLE.
 */
#ifndef MICROTASK_CONTEXT_H
#define MICROTASK_CONTEXT_H

#include "../base/callback.h"
#include "realm_record.h"

/* The first four are its parts. */
enum { CONTEXT_REALM = 1, CONTEXT_SCOPE, CONTEXT_LOCALS, CONTEXT_LABEL, CONTEXT_METATABLE };

/* A metatable costs about as much as this many slots. */
#define PROMISES_BEFORE_METATABLE 16

struct Context {
  Realm *realm;
  Scope *scope;            /* NULL outside every scope */
  const void *metatable;   /* the address of its promises' metatable, or NULL */
  int metatable_reference; /* where that is in the registry right now, or 0 */
  uint8_t promise_count;   /* stops at PROMISES_BEFORE_METATABLE */
  bool has_locals : 1;
  bool has_label : 1;
  bool is_in_realm;    /* other than the main one */
  bool is_cancellable; /* it has a scope, or a realm that can be closed */
};

/* [-1, +0, m] Makes the realm on top the main one, and enters a default context that has it. */
INTERNAL void contexts_open(lua_State *L, Runtime *rt,
                            void (*realm_changed)(lua_State *, Runtime *));

/* [-0, +0, m] Gives the current context a `metatable_reference`. */
INTERNAL void context_install_metatable(lua_State *L, Runtime *rt);

/* [-0, +0, -] Empties ROOT_PROMISE_METATABLE, so that it keeps no context alive. */
INTERNAL void context_uninstall_metatable(lua_State *L, Runtime *rt);

/* [-2, +1, m] Replaces a context and a value with a context that has it as its `part`. */
INTERNAL void context_derive(lua_State *L, Runtime *rt, int part);

/* [-1, +0, m] Changes one part of the current context. */
INTERNAL void context_change(lua_State *L, Runtime *rt, int part);

/* [-0, +0, -] Makes the scope on top a copy of the current context, with itself as the scope. */
INTERNAL void context_init_inside(lua_State *L, const Runtime *rt, Context *context);

/* [-0, +1, -] Labels the current context and its scope, which must be new. Pushes the scope. */
INTERNAL void context_label_scope(lua_State *L, Runtime *rt, Index label);

/* [-0, +0, -] Whether the current context and another differ in nothing but one part. */
INTERNAL bool context_differs_only_in(lua_State *L, Runtime *rt, Index other, int part);

/* [-0, +1, m] Pushes a to-be-closed value that brings one part of the current context back. */
INTERNAL void context_push_restorer(lua_State *L, Runtime *rt, int part);

/* [-0, +0, m] Brings back one part of an earlier context. */
INTERNAL void context_restore_part(lua_State *L, Runtime *rt, Index earlier, int part);

/* The `__close` of a restorer. */
INTERNAL int context_restore(lua_State *L);

/*
 * The rest of a C function whose stack holds one unused value, a restorer, a callable and its
 * arguments: returns what the callable does. May yield.
 */
INTERNAL int context_call_then_restore(lua_State *L);

/*
 * The rest of a C function whose stack holds its caller's context, and then the results or the
 * error of a protected call: brings that context back, and returns or raises them.
 */
INTERNAL int context_return_to_caller(lua_State *L, int status, lua_KContext unused);

/*
 * The rest of a C function: runs `rest` on its stack, and returns the one result. The current
 * context comes back even if memory runs out. May yield.
 */
typedef int (*Rest)(lua_State *L, Runtime *rt, int variant);
INTERNAL int context_protect(lua_State *L, Runtime *rt, Rest rest, int variant);

/*
 * [-n, +(0|1), m] Runs `body` on a stack of the `n` values on top, in the default context and away
 * from the top level. On error pushes it, with the runtime as it was.
 */
INTERNAL bool run_below_top_level(lua_State *L, Runtime *rt, Body body, void *data, int n);

/* [-0, +1, -] */
HOT void context_push(lua_State *L, const Runtime *rt) {
  push_root(L, rt, ROOT_CONTEXT);
}

/* [-0, +1, -] Pushes one part of the current context. */
static inline void context_push_part(lua_State *L, const Runtime *rt, int part) {
  context_push(L, rt);
  replace_with_user_value(L, part);
}

/* [-1, +0, -] Makes the context on top the current one. */
static inline void context_enter(lua_State *L, Runtime *rt) {
  const Realm *before = current_context(rt)->realm;
  edit_context_state(rt)->current = lua_touserdata(L, -1);
  if (UNLIKELY(current_context(rt)->realm != before)) context_state(rt)->realm_changed(L, rt);
  set_root(L, rt, ROOT_CONTEXT);
}

/* [-0, +0, -] Enters the default context. */
HOT void context_reset(lua_State *L, Runtime *rt) {
  if (current_context(rt) == context_state(rt)->default_context) return;
  push_root(L, rt, ROOT_DEFAULT_CONTEXT);
  context_enter(L, rt);
}

/* [-0, +(0|1), -] As `test_type`, but a match leaves the metatable pushed, which saves a call. */
HOT void *peek_type(lua_State *L, const Runtime *rt, int value, Type type) {
  void *object = lua_touserdata(L, value);
  if (object == NULL || !lua_getmetatable(L, value)) return NULL;
  const void *metatable = lua_topointer(L, -1);
  if (metatable == rt->metatable_addresses[type]) return object;
  if (type == TYPE_PROMISE && (metatable == context_state(rt)->promise_metatable || has_key(L, rt)))
    return object;
  lua_pop(L, 1);
  return NULL;
}

/* [-0, +0, -] The userdata at `value` if it is of that type, or else NULL. */
HOT void *test_type(lua_State *L, const Runtime *rt, int value, Type type) {
  void *object = peek_type(L, rt, value, type);
  if (object != NULL) lua_pop(L, 1);
  return object;
}

#endif
