#include "memory_alarm.h"

#include "../async/pool.h"
#include "../base/accounts.h"
#include "../base/errors.h"
#include "../base/stack_walk.h"
#include "../timer/task.h"
#include "../timer/task_start.h"
#include "watchdog.h"

static void raise_alarm(Runtime *rt) {
  edit_realm_state(rt)->memory.is_alarmed = true;
  update_stopping(rt);
}

/* This only reads a number, so the allocator may ask. It gives 0 inside a finalizer. */
static size_t heap_bytes(const Runtime *rt) {
  int kilobytes = lua_gc(rt->main_thread, LUA_GCCOUNT);
  return kilobytes > 0 ? (size_t)kilobytes * 1024 : 0;
}

static size_t less_or_zero(size_t bytes, size_t less) {
  return bytes > less ? bytes - less : 0;
}

/*
 * A collection takes time in proportion to the heap, so half a heap must be allocated between two
 * that we force. What is past the limit is left out, or the mark would move away as it came near.
 */
static void account_has_passed(Runtime *rt, Account *account) {
  const MemoryLimit *limit = account->holder;
  size_t heap = heap_bytes(rt);
  if (heap == 0) return;
  size_t excess = less_or_zero(account->bytes, limit->allowed_bytes);
  if (account->look_at <= limit->allowed_bytes) {
    account->look_at = limit->allowed_bytes + less_or_zero(heap, excess) / 2 + 1;
    ledger_hold_reserve(rt->ledger);
  }
  if (account->bytes <= account->look_at) return;
  if (!limit->is_condemned) raise_alarm(rt);
  watchdog_alert(rt);
}

/* A finalizer may be anybody's, and an error in a library's callback would hurt all its users. */
static bool refuses_request(Runtime *rt, size_t size) {
  if (in_finalizer(rt->main_thread)) return false;
  if (rt->is_in_library_callback && async_state(rt)->active == NULL) return false;
  MemoryLimit *limit = ledger_account(rt, rt->ledger->payer)->holder;
  while (limit != NULL && size <= limit->limit_bytes) limit = limit->outer;
  if (limit == NULL) return false;
  limit->refused_bytes = size;
  memory_condemn(rt, limit);
  watchdog_alert(rt);
  return true;
}

/*
 * A realm may be the one to fill the last slot of a list that is as large as the heap. But if a
 * list grows by more than all the rest of the heap, the realm has been filling it.
 */
static void payer_has_enlarged(Runtime *rt, size_t earlier_bytes, size_t bytes) {
  size_t rest = less_or_zero(heap_bytes(rt), earlier_bytes);
  MemoryLimit *limit = ledger_account(rt, rt->ledger->payer)->holder;
  if (earlier_bytes == 0 || rest == 0) return;
  size_t excess = less_or_zero(earlier_bytes + bytes, rest);
  while (limit != NULL && excess <= limit->limit_bytes) limit = limit->outer;
  if (limit == NULL) return;
  memory_condemn(rt, limit);
  watchdog_alert(rt);
}

static void allocator_ran_out(Runtime *rt) {
  bool is_exceeded = memory_is_exceeded(rt, false);
  if (!is_exceeded && !realm_state(rt)->memory.may_have_condemned) return;
  edit_realm_state(rt)->memory.has_run_out = true;
  if (is_exceeded) raise_alarm(rt);
  watchdog_alert(rt);
}

/* Stops are made after each task, so an empty one is enough for a realm that has gone idle. */
static int end_wakeup(lua_State *L) {
  edit_realm_state(upvalue_runtime(L))->memory.has_wakeup = false;
  return 0;
}

/* A finalizer runs on the thread that is running, even one that Lua's own `resume` has entered. */
void memory_after_collection(lua_State *L, Runtime *rt) {
  if (!memory_needs_attention(rt)) return;
  if (current_context(rt)->realm->memory != NULL) watchdog_alert_thread(L, rt);
  if (realm_state(rt)->memory.has_wakeup) return;
  push_closure(L, rt, end_wakeup, 0);
  Task *task = task_new_completion(L, rt);
  task_schedule(L, rt, lua_gettop(L), task);
  edit_realm_state(rt)->memory.has_wakeup = true;
  lua_pop(L, 1);
}

/*
 * Only a whole cycle says anything about old blocks, and a generational collector mostly runs
 * partial ones. Those leave alone an object that has survived two, so each sentinel is kept that
 * long before it is dropped. This table is in the registry, under the address of our state. Its
 * DROPPED has those that were dropped, as weak keys.
 */
enum { SENTINEL_METATABLE = 1, LIMIT_METATABLE, DROPPED, OLDER_SENTINEL, NEWER_SENTINEL };

/* [-0, +1, -] */
static Index push_kept(lua_State *L, const Runtime *rt) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &realm_state(rt)->memory);
  return lua_gettop(L);
}

/* [-0, +0, m] */
static void drop_oldest_sentinel(lua_State *L, Index kept) {
  lua_newuserdatauv(L, 0, 0);
  Index sentinel = lua_gettop(L);
  lua_rawgeti(L, kept, DROPPED);
  if (lua_rawgeti(L, kept, OLDER_SENTINEL) != LUA_TNIL) {
    lua_pushboolean(L, true);
    lua_rawset(L, -3);
  }
  lua_settop(L, sentinel);
  lua_rawgeti(L, kept, SENTINEL_METATABLE);
  lua_setmetatable(L, -2);
  lua_rawgeti(L, kept, NEWER_SENTINEL);
  lua_rawseti(L, kept, OLDER_SENTINEL);
  lua_rawseti(L, kept, NEWER_SENTINEL);
}

void memory_keep_watching_cycles(lua_State *L, Runtime *rt) {
  if (rt->explain_no_memory == NULL) return;
  Index kept = push_kept(L, rt);
  lua_rawgeti(L, kept, DROPPED);
  if (pop_is_empty(L)) drop_oldest_sentinel(L, kept);
  lua_pop(L, 1);
}

static int after_whole_cycle(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  if (rt->closed || rt->ledger == NULL) return 0;
  reserve_stack(L, 0);
  drop_oldest_sentinel(L, push_kept(L, rt));
  if (memory_is_exceeded(rt, true)) raise_alarm(rt);
  accounts_age(rt->ledger);
  memory_reset_looks(rt);
  if (!memory_is_exceeded(rt, false)) ledger_free_reserve(rt->ledger);
  memory_after_collection(L, rt);
  return 0;
}

static int retire_limit(lua_State *L) {
  MemoryLimit *limit = lua_touserdata(L, 1);
  if (limit->account != 0) account_retire(upvalue_runtime(L)->ledger, limit->account);
  limit->account = 0;
  return 0;
}

/* [-0, +0, m] */
static void add_metatable(lua_State *L, Runtime *rt, int key, lua_CFunction finalizer) {
  lua_createtable(L, 0, 1);
  push_closure(L, rt, finalizer, 0);
  lua_setfield(L, -2, "__gc");
  lua_rawseti(L, -2, key);
}

/* [-0, +0, m] Sentinels are dropped only at the end, so a failure leaves none to go on with. */
static void begin_counting(lua_State *L, Runtime *rt) {
  static const LedgerUpcalls UPCALLS = {account_has_passed, refuses_request, payer_has_enlarged,
                                        allocator_ran_out};
  if (rt->ledger == NULL) ledger_install(L, rt, &UPCALLS);
  if (rt->explain_no_memory != NULL) return;
  lua_createtable(L, NEWER_SENTINEL, 0);
  Index kept = lua_gettop(L);
  add_metatable(L, rt, SENTINEL_METATABLE, after_whole_cycle);
  add_metatable(L, rt, LIMIT_METATABLE, retire_limit);
  push_weak_table(L, "k");
  lua_rawseti(L, kept, DROPPED);
  lua_pushvalue(L, kept);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &realm_state(rt)->memory);
  for (int i = 0; i < 3; i++) drop_oldest_sentinel(L, kept);
  lua_pop(L, 1);
  set_explainer_of_no_memory(rt, watchdog_explain_no_memory);
}

/* [-0, +0, e] A realm that has been dropped keeps its account until it is collected. */
static void open_account(lua_State *L, Runtime *rt, MemoryLimit *limit) {
  AccountId parent = limit->outer != NULL ? limit->outer->account : 0;
  limit->account = account_open(rt->ledger, parent, limit);
  if (limit->account != 0) return;
  lua_gc(L, LUA_GCCOLLECT);
  limit->account = account_open(rt->ledger, parent, limit);
  if (limit->account != 0) return;
  push_error(L, rt, "MemoryError", "no room for another realm with a memory limit (%d at most)",
             MAX_ACCOUNT_ID);
  lua_error(L);
}

/* [-0, +0, e] It allows any amount, until the realm has started. */
static MemoryLimit *add_limit(lua_State *L, Runtime *rt, Index index, size_t limit_bytes) {
  Realm *realm = lua_touserdata(L, index);
  Index kept = push_kept(L, rt);
  MemoryLimit *limit = lua_newuserdatauv(L, sizeof *limit, 0);
  *limit = (MemoryLimit){.realm = realm,
                         .outer = realm->memory,
                         .limit_bytes = limit_bytes,
                         .allowed_bytes = SIZE_MAX};
  lua_rawgeti(L, kept, LIMIT_METATABLE);
  lua_setmetatable(L, -2);
  lua_setiuservalue(L, index, REALM_MEMORY);
  lua_pop(L, 1);
  open_account(L, rt, limit);
  return realm->memory = limit;
}

static void enforce(Runtime *rt, MemoryLimit *limit) {
  Account *account = ledger_account(rt, limit->account);
  size_t outer_max = ledger_account(rt, account->parent)->max_request;
  account->look_at = limit->allowed_bytes = limit->limit_bytes;
  account->max_request = limit->limit_bytes < outer_max ? limit->limit_bytes : outer_max;
}

void memory_start_realm(lua_State *L, Runtime *rt, Index realm, double limit_bytes) {
  const size_t most = SIZE_MAX / 2;
  reserve_stack(L, 0);
  AccountId payer = ledger_suspend(rt);
  begin_counting(L, rt);
  ledger_resume(rt, payer);
  if (!ledger_is_connected(L, rt))
    luaL_error(L, "cannot limit memory: lua_setallocf has cut off the allocator that counts it");
  MemoryLimit *limit =
      add_limit(L, rt, realm, limit_bytes < (double)most ? (size_t)limit_bytes : most);
  ledger_set_payer(rt->ledger, limit->account);
  int status = lua_pcall(L, 0, 0, 0);
  ledger_set_payer(rt->ledger, payer);
  if (status != LUA_OK) lua_error(L);
  size_t bytes = memory_bytes(rt, limit);
  if (bytes > limit->limit_bytes) {
    push_error(L, rt, "MemoryError", "realm '%s' needs %I bytes to start, past its %s of %I bytes",
               lua_tostring(L, push_user_value(L, realm, REALM_NAME)), (lua_Integer)bytes,
               "memory limit", (lua_Integer)limit->limit_bytes);
    lua_error(L);
  }
  enforce(rt, limit);
}

/* A coroutine that went from one realm to another would go on counting against the first. */
void memory_follow_context(lua_State *L, Runtime *rt) {
  const MemoryLimit *limit = current_context(rt)->realm->memory;
  ledger_set_payer(rt->ledger, limit != NULL ? limit->account : 0);
  pool_fence(rt, limit != NULL);
  if (limit == NULL || !memory_needs_attention(rt)) return;
  watchdog_alert_thread(L, rt);
  watchdog_alert(rt);
}
