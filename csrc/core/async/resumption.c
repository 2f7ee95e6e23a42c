#include "resumption.h"

static const Resumption *find_resumption(const Resumption *first, const lua_State *thread) {
  for (const Resumption *each = first; each != NULL && each->kind != BY_TOP_LEVEL;
       each = each->outer) {
    if (each->thread == thread) return each;
  }
  return NULL;
}

const Resumption *resumption_of(const Runtime *rt, const lua_State *thread) {
  return find_resumption(async_state(rt)->resumption, thread);
}

const Resumption *resumption_outside(const Resumption *resumption) {
  return find_resumption(resumption->outer, resumption->resumer);
}

const Resumption *resumption_of_loop(const Runtime *rt) {
  const Resumption *each = async_state(rt)->resumption;
  while (each != NULL && each->kind != BY_TOP_LEVEL) each = each->outer;
  return each;
}

lua_State *base_thread(const Runtime *rt, lua_State *thread) {
  for (const Resumption *each = resumption_of(rt, thread); each; each = resumption_outside(each))
    thread = each->resumer;
  return thread;
}

bool can_yield_to_base(const Runtime *rt, const lua_State *thread) {
  for (const Resumption *each = resumption_of(rt, thread); each; each = resumption_outside(each)) {
    if (!lua_isyieldable(each->thread)) return false;
  }
  return true;
}

Activation *enclosing_call(lua_State *L, const Runtime *rt) {
  Activation *active = async_state(rt)->active;
  if (active == NULL || active->thread == L) return active;
  return base_thread(rt, active->thread) == base_thread(rt, L) ? active : NULL;
}

Activation *suspendable_call(lua_State *L, const Runtime *rt) {
  Activation *active = enclosing_call(L, rt);
  if (active == NULL || !can_yield_to_base(rt, L) || !lua_isyieldable(base_thread(rt, L)))
    return NULL;
  active->thread = L;
  return active;
}

lua_State *running_thread(const Runtime *rt) {
  const Resumption *resumption = async_state(rt)->resumption;
  const Activation *active = async_state(rt)->active;
  if (resumption != NULL && resumption->active == active) return resumption->thread;
  return active != NULL ? active->thread : rt->main_thread;
}
