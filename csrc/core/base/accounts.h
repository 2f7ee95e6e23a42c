/* Opening and ending the ledger's accounts, and the questions that need a look at all its marks. */
#ifndef MICROTASK_ACCOUNTS_H
#define MICROTASK_ACCOUNTS_H

#include "ledger.h"

/* Gives a new account that makes no upcalls yet, or 0 if memory or the ids have run out. */
INTERNAL AccountId account_open(Ledger *ledger, AccountId parent, void *holder);

/* Its holder is gone. The blocks that outlive it go to its parent before its id is used again. */
INTERNAL void account_retire(Ledger *ledger, AccountId id);

/* Makes every block old. Whatever is still old after a cycle of the collector has survived it. */
INTERNAL void accounts_age(Ledger *ledger);

#endif
