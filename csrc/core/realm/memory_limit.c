#include "memory_limit.h"

#include "../async/pool.h"

static MemoryLimit *limit_at(const Runtime *rt, AccountId id) {
  return ledger_account(rt, id)->holder;
}

void memory_condemn(Runtime *rt, MemoryLimit *limit) {
  limit->is_condemned = edit_realm_state(rt)->memory.may_have_condemned = true;
  update_stopping(rt);
}

static bool is_past(const MemoryLimit *limit, size_t bytes) {
  return limit != NULL && !limit->is_condemned && bytes > limit->allowed_bytes;
}

bool memory_is_exceeded(const Runtime *rt, bool only_old) {
  for (AccountId id = 1; id < rt->ledger->account_count; id++) {
    const Account *account = ledger_account(rt, id);
    if (is_past(account->holder, only_old ? account->old_bytes : account->bytes)) return true;
  }
  return false;
}

void memory_reset_looks(Runtime *rt) {
  for (AccountId id = 1; id < rt->ledger->account_count; id++) {
    const MemoryLimit *limit = limit_at(rt, id);
    if (limit != NULL) ledger_account(rt, id)->look_at = limit->allowed_bytes;
  }
}

/* A realm pays for those that it makes, but is not stopped for a leak that is about to end. */
static void excuse_makers(Runtime *rt) {
  for (AccountId id = 1; id < rt->ledger->account_count; id++) {
    const MemoryLimit *limit = limit_at(rt, id);
    size_t bytes = ledger_account(rt, id)->bytes;
    if (limit == NULL || !(limit->is_condemned || is_past(limit, bytes))) continue;
    for (MemoryLimit *outer = limit->outer; outer != NULL; outer = outer->outer)
      outer->excused_bytes += bytes;
  }
}

static void condemn_those_past(Runtime *rt) {
  excuse_makers(rt);
  for (AccountId id = 1; id < rt->ledger->account_count; id++) {
    MemoryLimit *limit = limit_at(rt, id);
    if (limit == NULL) continue;
    size_t bytes = memory_bytes(rt, limit);
    if (bytes > limit->excused_bytes && is_past(limit, bytes - limit->excused_bytes))
      memory_condemn(rt, limit);
    limit->excused_bytes = 0;
  }
}

/* Garbage that has a finalizer takes two collections. */
void memory_examine(lua_State *L, Runtime *rt) {
  MemoryWatch *watch = &edit_realm_state(rt)->memory;
  if (!watch->is_alarmed || realm_state(rt)->watchdog.is_unwinding || in_finalizer(L)) return;
  if (rt->ledger->payer != 0) pool_fence(rt, true);
  for (int pass = 0; pass < 2 && memory_is_exceeded(rt, false); pass++) lua_gc(L, LUA_GCCOLLECT);
  condemn_those_past(rt);
  memory_reset_looks(rt);
  watch->is_alarmed = false;
  watch->has_run_out = watch->has_run_out && watch->may_have_condemned;
  update_stopping(rt);
}

const Realm *memory_find_condemned(const Realm *realm) {
  const Realm *found = NULL;
  for (const MemoryLimit *limit = realm->memory; limit != NULL; limit = limit->outer) {
    if (limit->is_condemned) found = limit->realm;
  }
  return found;
}

/* Of one that is closed and does not run, there is nothing to stop or to report. */
bool memory_push_any_condemned(lua_State *L, Runtime *rt) {
  MemoryWatch *watch = &edit_realm_state(rt)->memory;
  if (!watch->may_have_condemned) return false;
  Index realms = lua_gettop(L) + 1;
  push_root(L, rt, ROOT_REALMS);
  for (lua_pushnil(L); lua_next(L, realms); lua_pop(L, 1)) {
    const Realm *realm = lua_touserdata(L, -1);
    if (!realm_has_own_memory_limit(realm) || !realm->memory->is_condemned) continue;
    if (realm->is_closed) {
      memory_note_stopped(rt, realm->memory);
      continue;
    }
    lua_replace(L, realms);
    lua_settop(L, realms);
    return true;
  }
  lua_pop(L, 1);
  watch->may_have_condemned = watch->has_run_out = false;
  update_stopping(rt);
  return false;
}

void memory_push_complaint(lua_State *L, Index realm) {
  const MemoryLimit *limit = ((const Realm *)lua_touserdata(L, realm))->memory;
  const char *name = lua_tostring(L, push_user_value(L, realm, REALM_NAME));
  lua_pushfstring(L, "realm '%s' went past its memory limit of %I bytes", name,
                  (lua_Integer)limit->limit_bytes);
  lua_remove(L, -2);
  if (limit->refused_bytes == 0) return;
  lua_pushfstring(L, ", with one request for %I", (lua_Integer)limit->refused_bytes);
  lua_concat(L, 2);
}

void memory_note_stopped(Runtime *rt, MemoryLimit *limit) {
  size_t bytes = memory_bytes(rt, limit);
  limit->is_condemned = false;
  limit->was_stopped = true;
  limit->refused_bytes = 0;
  if (bytes > limit->allowed_bytes) limit->allowed_bytes = bytes;
}
