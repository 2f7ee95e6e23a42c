/*
 * The ledger counts who holds how much memory. It stands in front of whatever allocator the state
 * has, and passes every request on as it is, so a host goes on seeing and bounding all of them. A
 * state has none until the first memory limit is asked for.
 *
 * Each new block is charged to the account that is the payer just then, and marked with it. So that
 * account is also the one that is charged when the block grows, and credited when it is freed. The
 * ledger only counts: `realm/memory_limit.h` decides what a count means.
 */
#ifndef MICROTASK_LEDGER_H
#define MICROTASK_LEDGER_H

#include "marks.h"
#include "runtime.h"

/* What Lua takes for a value in an array or on a stack. */
#define SLOT_BYTES ((size_t)16)

/* A mark is an account's id, and a flag. The id 0 is nobody's. */
typedef unsigned AccountId;
enum { MAX_ACCOUNT_ID = (1 << 15) - 1, MARK_IS_OLD = 1 << 15 };

typedef enum AccountState { ACCOUNT_UNUSED, ACCOUNT_OPEN, ACCOUNT_RETIRED } AccountState;

typedef struct Account {
  size_t bytes;       /* with those of the accounts inside it */
  size_t old_bytes;   /* of those, the ones in blocks from before the last `ledger_age` */
  size_t look_at;     /* past this many, the upcall `passed` is made */
  size_t max_request; /* past this size, the upcall `refuses` is made */
  void *holder;       /* what the upcalls know it by */
  AccountId parent;   /* the account that it is inside */
  AccountState state;
} Account;

/* These are called inside the allocator, so they must neither allocate nor touch a Lua stack. */
typedef struct LedgerUpcalls {
  void (*passed)(Runtime *rt, Account *account);
  bool (*refuses)(Runtime *rt, size_t size);
  /* The payer is enlarging something of another's: see `ledger_note_growth`. */
  void (*has_enlarged)(Runtime *rt, size_t earlier_bytes, size_t bytes);
  /* The state's own allocator has refused a request. */
  void (*ran_out)(Runtime *rt);
} LedgerUpcalls;

struct Ledger {
  Marks marks;
  lua_Alloc inner;
  void *inner_data;
  Account *accounts; /* by id. They move when another is opened */
  AccountId account_count, last_opened;
  AccountId payer;
  const lua_State *main_thread;
  Runtime *rt;
  const LedgerUpcalls *upcalls;

  void *reserve;          /* see `ledger_hold_reserve` */
  void *new_stack;        /* the block that was made last, if it may be a stack */
  size_t new_stack_bytes; /* its size */
  const void *enlarged;   /* see `ledger_note_growth` */
  size_t enlarged_bytes;
  bool was_called; /* see `ledger_is_connected` */
};

/* [-0, +0, m] Puts it in front of the state's allocator, until the state is closed. */
INTERNAL void ledger_install(lua_State *L, Runtime *rt, const LedgerUpcalls *upcalls);

/* [-0, +0, -] False if a host has since set an allocator that does not call the ledger. */
INTERNAL bool ledger_is_connected(lua_State *L, Runtime *rt);

/* Sets aside a little memory, which is given up when the state's own allocator has none left. */
INTERNAL void ledger_hold_reserve(Ledger *self);

/* Gives whether there was one. */
INTERNAL bool ledger_free_reserve(Ledger *self);

/*
 * A block that is resized keeps its owner, so the payer could fill another's list for nothing. This
 * adds up how much it has enlarged one such thing without a break, and makes an upcall.
 */
INTERNAL void ledger_note_growth(Ledger *self, const void *before, const void *after, size_t bytes);

static inline Account *ledger_account(const Runtime *rt, AccountId id) {
  return &rt->ledger->accounts[id];
}

static inline void ledger_set_payer(Ledger *self, AccountId payer) {
  self->payer = payer;
  self->enlarged = NULL;
}

/*
 * Until `ledger_resume`, nobody pays. This is for what the runtime keeps for all realms, which one
 * of them only happens to make grow. After an error in between, that lasts until the realm changes.
 */
HOT AccountId ledger_suspend(const Runtime *rt) {
  if (rt->ledger == NULL) return 0;
  AccountId payer = rt->ledger->payer;
  rt->ledger->payer = 0;
  return payer;
}

HOT void ledger_resume(const Runtime *rt, AccountId payer) {
  if (UNLIKELY(payer != 0) && rt->ledger != NULL) rt->ledger->payer = payer;
}

#endif
