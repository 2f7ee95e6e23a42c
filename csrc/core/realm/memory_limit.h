/*
 * Deciding that a realm has passed its memory limit. The ledger's count includes garbage, so a high
 * count only raises an alarm (`memory_alarm.h`). At the next safe moment an examination collects
 * the garbage, and condemns each realm that is still past its limit. The watchdog then stops those.
 */
#ifndef MICROTASK_MEMORY_LIMIT_H
#define MICROTASK_MEMORY_LIMIT_H

#include "../base/ledger.h"
#include "../context/realm_record.h"
#include "state.h"

/* A userdata, and the holder of an account. A realm without one shares that of its maker. */
struct MemoryLimit {
  const Realm *realm;
  MemoryLimit *outer; /* its maker's */
  AccountId account;  /* 0 once it has been finalized */
  size_t limit_bytes;
  size_t allowed_bytes; /* the same, until it is stopped. Its clean-up then needs some room too */
  size_t refused_bytes; /* the one request that has condemned it, or 0 */
  size_t excused_bytes; /* during an examination: held by inner realms that are past their own */
  bool is_condemned, was_stopped;
};

/* Inside the allocator too. */
INTERNAL void memory_condemn(Runtime *rt, MemoryLimit *limit);

/* Whether some realm's count is past its limit. `only_old` leaves out the younger blocks. */
INTERNAL bool memory_is_exceeded(const Runtime *rt, bool only_old);

/* Has each realm's count looked at again as soon as it is past the limit. */
INTERNAL void memory_reset_looks(Runtime *rt);

/* [-0, +0, -] Answers the alarm, if there is one. It runs finalizers. */
INTERNAL void memory_examine(lua_State *L, Runtime *rt);

/* The outermost condemned realm among one and its makers, or NULL. */
INTERNAL const Realm *memory_find_condemned(const Realm *realm);

/* [-0, +(0|1), -] Pushes any realm that is condemned and has to be stopped. */
INTERNAL bool memory_push_any_condemned(lua_State *L, Runtime *rt);

/* [-0, +1, m] Pushes the message for a condemned realm. */
INTERNAL void memory_push_complaint(lua_State *L, Index realm);

/* Hears that a condemned realm has been stopped. */
INTERNAL void memory_note_stopped(Runtime *rt, MemoryLimit *limit);

static inline size_t memory_bytes(const Runtime *rt, const MemoryLimit *limit) {
  return ledger_account(rt, limit->account)->bytes;
}

static inline bool realm_has_own_memory_limit(const Realm *realm) {
  return realm->memory != NULL && realm->memory->realm == realm;
}

#endif
