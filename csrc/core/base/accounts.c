#include "accounts.h"

#include <string.h>

static AccountId heir_of(const Ledger *ledger, AccountId id) {
  while (ledger->accounts[id].state == ACCOUNT_RETIRED) id = ledger->accounts[id].parent;
  return id;
}

/* An heir's count has these bytes already. */
static Mark pass_to_heir(void *ledger, Mark mark) {
  AccountId heir = heir_of(ledger, mark & MAX_ACCOUNT_ID);
  return heir == 0 ? 0 : (Mark)(heir | (mark & ~MAX_ACCOUNT_ID));
}

/* Gives how many accounts are then unused. */
static AccountId reclaim_retired(Ledger *ledger) {
  marks_visit(&ledger->marks, pass_to_heir, ledger);
  for (AccountId id = 1; id < ledger->account_count; id++)
    ledger->accounts[id].parent = heir_of(ledger, ledger->accounts[id].parent);
  AccountId unused = 0;
  for (AccountId id = 1; id < ledger->account_count; id++) {
    if (ledger->accounts[id].state == ACCOUNT_OPEN) continue;
    ledger->accounts[id] = (Account){0};
    unused++;
  }
  return unused;
}

static void double_accounts(Ledger *ledger) {
  size_t size = ledger->account_count * sizeof(Account);
  if (ledger->account_count > MAX_ACCOUNT_ID) return;
  Account *accounts = ledger->inner(ledger->inner_data, ledger->accounts, size, 2 * size);
  if (accounts == NULL) return;
  memset(accounts + ledger->account_count, 0, size);
  ledger->accounts = accounts;
  ledger->account_count *= 2;
}

static AccountId find_unused(Ledger *ledger) {
  for (AccountId id = ledger->last_opened + 1; id < ledger->account_count; id++) {
    if (ledger->accounts[id].state == ACCOUNT_UNUSED) return ledger->last_opened = id;
  }
  return 0;
}

/* Reclaiming reads all the marks, so it waits until there are many accounts. */
AccountId account_open(Ledger *ledger, AccountId parent, void *holder) {
  enum { FEW_ACCOUNTS = 256 };
  AccountId id = find_unused(ledger);
  if (id == 0) {
    if (ledger->account_count < FEW_ACCOUNTS || reclaim_retired(ledger) < ledger->account_count / 2)
      double_accounts(ledger);
    ledger->last_opened = 0;
    id = find_unused(ledger);
  }
  if (id == 0) return 0;
  ledger->accounts[id] = (Account){.look_at = SIZE_MAX,
                                   .max_request = SIZE_MAX,
                                   .holder = holder,
                                   .parent = parent,
                                   .state = ACCOUNT_OPEN};
  return id;
}

void account_retire(Ledger *ledger, AccountId id) {
  Account *account = &ledger->accounts[id];
  account->state = ACCOUNT_RETIRED;
  account->holder = NULL;
  account->look_at = account->max_request = SIZE_MAX;
}

static Mark make_old(void *unused, Mark mark) {
  (void)unused;
  return mark | MARK_IS_OLD;
}

void accounts_age(Ledger *ledger) {
  marks_visit(&ledger->marks, make_old, NULL);
  for (AccountId id = 1; id < ledger->account_count; id++)
    ledger->accounts[id].old_bytes = ledger->accounts[id].bytes;
}
