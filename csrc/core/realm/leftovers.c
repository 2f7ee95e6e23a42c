#include "leftovers.h"

#include "../async/scope.h"
#include "../async/wait.h"
#include "../promise/combinators.h"
#include "../promise/job.h"
#include "../promise/reaction_list.h"
#include "../promise/strays.h"
#include "../sync/semaphore.h"
#include "../timer/clock.h"

/* [-0, +0, m] The promise counts as handled, as it would once the job had been skipped. */
static void withdraw_stray(lua_State *L, Runtime *rt, Index promise, Index reaction) {
  if (!reactions_prepare_removal(L, promise, reaction)) return;
  bool is_item = node_at(L, reaction)->kind == KIND_ITEM;
  if (is_item ? combinator_spares_item(L, rt, reaction) : reaction_is_futile(L, rt, reaction)) {
    reactions_remove(L, promise, reaction);
    node_at(L, promise)->is_handled = true;
    combinator_loosen(L, rt, promise);
  } else {
    reaction_drop_closed_handler(L, rt, reaction);
  }
}

/* [-0, +0, m] */
static void withdraw_strays(lua_State *L, Runtime *rt, Index realm) {
  Index strays = push_user_value(L, realm, REALM_STRAYS);
  Index reaction = strays + 1;
  for (lua_pushnil(L); lua_next(L, strays); lua_settop(L, reaction))
    withdraw_stray(L, rt, reaction + 1, reaction);
  lua_pop(L, 1);
}

static bool has_visitors(const Runtime *rt, const Realm *realm) {
  return realm->visits > 0 && program_now(rt) < realm->visits_end_at;
}

/* [-0, +0, m] A call or a visit that is unwinding may still be using what its permit guards. */
static bool try_to_return_permits(lua_State *L, Runtime *rt, Index realm) {
  reserve_stack(L, 0);
  const Scope *scope = lua_touserdata(L, push_user_value(L, realm, REALM_SCOPE));
  lua_pop(L, 1);
  if (scope->members.count > 0 || has_visitors(rt, lua_touserdata(L, realm)))
    return !permits_are_held(L, realm);
  permits_return_held(L, rt, realm);
  return true;
}

/* Its argument is the realm. Calls that do not unwind are dropped in the end, so this ends too. */
static int keep_trying(lua_State *L) {
  Runtime *rt = runtime_find(L);
  if (!try_to_return_permits(L, rt, 1)) wait_delay(L, rt, keep_trying, 1);
  return 0;
}

/* A job, which follows those that the cancellation has queued. Upvalue 2 is the realm. */
static int try_after_calls(lua_State *L) {
  lua_pushvalue(L, lua_upvalueindex(2));
  return keep_trying(L);
}

int leftovers_release(lua_State *L) {
  enum { REALM = 1 };
  Runtime *rt = runtime_find(L);
  reserve_stack(L, 0);
  withdraw_strays(L, rt, REALM);
  Realm *realm = lua_touserdata(L, REALM);
  realm->visits_end_at = program_now(rt) + UNWIND_LIMIT_MS;
  if (try_to_return_permits(L, rt, REALM)) return 0;
  push_root(L, rt, ROOT_DEFAULT_CONTEXT);
  lua_pushvalue(L, REALM);
  push_closure(L, rt, try_after_calls, 1);
  job_enqueue_own(L, rt);
  return 0;
}
