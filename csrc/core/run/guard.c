#include "guard.h"

#include "checkpoint.h"

void guard_open(lua_State *L, Runtime *rt, Index index, GuardKind kind) {
  Queue *queue = lua_touserdata(L, index);
  *(GuardKind *)push_object(L, rt, TYPE_GUARD, sizeof kind, 1) = kind;
  set_user_value(L, lua_gettop(L), 1, index);
  if (kind == GUARD_RUNNING_SCOPE) queue->running_scopes++;
  if (kind == GUARD_SUPPRESSION) queue->suppressions++;
}

void guard_close(lua_State *L, Runtime *rt, Index guard) {
  GuardKind *state = lua_touserdata(L, guard);
  GuardKind kind = *state;
  if (kind == GUARD_INERT) return;
  *state = GUARD_INERT;
  Index index = push_user_value(L, guard, 1);
  Queue *queue = lua_touserdata(L, index);
  if (kind == GUARD_RUNNING_SCOPE)
    queue->running_scopes--;
  else
    queue->suppressions--;
  queue_update_readiness(L, rt, index);
  if (kind == GUARD_RUNNING_SCOPE && queue->policy == POLICY_SCOPED) {
    checkpoint_by_hand(L, rt, index);
  }
  lua_pop(L, 1);
}
