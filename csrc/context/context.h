/*
 * A context is what travels with a job: its realm, its cancellation scope and its AsyncLocal
 * values. Contexts never change. The default one has no object: it is NULL in C and false or nil
 * on the stack.
 */
#ifndef MICROTASK_CONTEXT_H
#define MICROTASK_CONTEXT_H

#include "../base/runtime.h"
#include "../promise/node.h"

enum { CONTEXT_REALM = 1, CONTEXT_SCOPE, CONTEXT_LOCALS };

/* Mirrors the user values. */
struct Context {
  Realm *realm;
  Scope *scope; /* NULL outside every scope */
  bool has_locals;
};

/* [-2, +1, m] Replaces a context and a value with a context that has it as its `part`. */
INTERNAL void context_derive(lua_State *L, Runtime *rt, int part);

/* [-1, +1, -] Replaces a context with one of its parts. */
INTERNAL void context_part(lua_State *L, Runtime *rt, int part);

/* [-1, +0, m] Changes one part of the current context. */
INTERNAL void context_change(lua_State *L, Runtime *rt, int part);

/* [-0, +1, m] Pushes a to-be-closed value that brings one part of the current context back. */
INTERNAL void context_push_restorer(lua_State *L, Runtime *rt, int part);

/* The `__close` of that value. */
INTERNAL int context_restore(lua_State *L);

/*
 * The rest of a C function whose stack holds any value, such a restorer, a callable and its
 * arguments: returns what the callable does. May yield.
 */
INTERNAL int context_call_then_restore(lua_State *L);

/*
 * The rest of a C function: runs `rest` on its stack, and returns the one result. The current
 * context comes back even if memory runs out. May yield.
 */
typedef int (*Rest)(lua_State *L, Runtime *rt, int variant);
INTERNAL int context_protect(lua_State *L, Runtime *rt, Rest rest, int variant);

/* [-0, +0, m] Gives the AsyncLocal at `local` a value in the current context. */
INTERNAL void context_set_local(lua_State *L, Runtime *rt, Index local, Index value);

/* [-0, +(0|1), -] Pushes the AsyncLocal's current value, if it has been given one. */
INTERNAL bool context_push_local(lua_State *L, Runtime *rt, Index local);

/* [-0, +1, -] */
HOT void context_push(lua_State *L, const Runtime *rt) {
  push_root(L, rt, ROOT_CONTEXT);
}

/* [-0, +1, -] Pushes one part of the current context. */
static inline void context_push_part(lua_State *L, Runtime *rt, int part) {
  context_push(L, rt);
  context_part(L, rt, part);
}

/* [-1, +0, -] Makes the context on top the current one. */
static inline void context_enter(lua_State *L, Runtime *rt) {
  rt->context = lua_touserdata(L, -1);
  if (rt->context == NULL) {
    lua_pop(L, 1);
    lua_pushboolean(L, false);
  }
  if (UNLIKELY(rt->features & FEATURE_WATCHED)) rt->upcalls->realm_changed(L, rt);
  set_root(L, rt, ROOT_CONTEXT);
}

/* [-0, +0, -] */
HOT void context_reset(lua_State *L, Runtime *rt) {
  if (UNLIKELY(rt->context != NULL)) {
    lua_pushboolean(L, false);
    context_enter(L, rt);
  }
}

/*
 * [-0, +0, -] Stores the current context in a node with room for it. Ask whether there is one
 * before allocating the node: a finalizer may leave another behind, or none.
 */
static inline void context_capture(lua_State *L, const Runtime *rt, Node *node, Index index) {
  if (rt->context == NULL) return;
  context_push(L, rt);
  lua_setiuservalue(L, index, SLOT_CONTEXT);
  node->flags |= HAS_CONTEXT;
}

/* [-0, +1, -] Pushes the context that a node captured. */
static inline Context *context_push_of(lua_State *L, Index node) {
  lua_getiuservalue(L, node, SLOT_CONTEXT);
  return lua_touserdata(L, -1);
}

/* [-0, +0, -] The context that a node captured. */
static inline Context *context_of(lua_State *L, Index node) {
  Context *context = context_push_of(L, node);
  lua_pop(L, 1);
  return context;
}

static inline Realm *context_realm(const Runtime *rt, const Context *context) {
  return context ? context->realm : rt->main_realm;
}

#endif
