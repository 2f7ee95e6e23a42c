#include "ledger.h"

#define RESERVE_BYTES ((size_t)128 * 1024)

/* Lua makes no block with this tag. C code that only asks whether there is room passes it. */
#define TAG_OF_PROBE LUA_TLIGHTUSERDATA

HOT void charge(Ledger *self, AccountId id, size_t size) {
  do {
    Account *account = &self->accounts[id];
    account->bytes += size;
    if (UNLIKELY(account->bytes > account->look_at)) self->upcalls->passed(self->rt, account);
    id = account->parent;
  } while (UNLIKELY(id != 0));
}

HOT void credit(Ledger *self, Mark mark, size_t size) {
  AccountId id = mark & MAX_ACCOUNT_ID;
  do {
    Account *account = &self->accounts[id];
    account->bytes -= size;
    if (UNLIKELY(mark & MARK_IS_OLD)) account->old_bytes -= size;
    id = account->parent;
  } while (UNLIKELY(id != 0));
}

/* Gives the block's owner, or 0. A block that is smaller than a grain never has one. */
HOT AccountId disown(Ledger *self, const void *block, size_t size) {
  Mark *place = size >= GRAIN_BYTES ? marks_find(&self->marks, block) : NULL;
  if (place == NULL || *place == 0) return 0;
  Mark mark = *place;
  *place = 0;
  credit(self, mark, size);
  return mark & MAX_ACCOUNT_ID;
}

void ledger_hold_reserve(Ledger *self) {
  if (self->reserve == NULL) self->reserve = self->inner(self->inner_data, NULL, 0, RESERVE_BYTES);
}

bool ledger_free_reserve(Ledger *self) {
  if (self->reserve == NULL) return false;
  self->reserve = self->inner(self->inner_data, self->reserve, RESERVE_BYTES, 0);
  return true;
}

/* Gives whether the request that has failed is worth another try. */
COLD static bool run_out(Ledger *self) {
  self->upcalls->ran_out(self->rt);
  return ledger_free_reserve(self);
}

HOT void *ask_inner(Ledger *self, void *block, size_t old_size, size_t size) {
  void *result = self->inner(self->inner_data, block, old_size, size);
  if (UNLIKELY(result == NULL) && run_out(self))
    result = self->inner(self->inner_data, block, old_size, size);
  return result;
}

/* With no memory for the mark the block stays nobody's, since a resize cannot be undone. */
static void give_to(Ledger *self, AccountId id, const void *block, size_t size) {
  if (id == 0 || size < GRAIN_BYTES) return;
  Mark *place = marks_add(&self->marks, block);
  if (place == NULL && run_out(self)) place = marks_add(&self->marks, block);
  if (place == NULL) return;
  *place = (Mark)id;
  charge(self, id, size);
}

static bool is_refused(Ledger *self, size_t size) {
  return size > self->accounts[self->payer].max_request && self->upcalls->refuses(self->rt, size);
}

/*
 * Lua 5.4.4 shrinks a stack by making a new block and then freeing the old one. The collector does
 * that to anybody's stack, whoever is the payer. Such a block has an odd number of slots, and at
 * least 45, which the blocks of a growing table never have.
 */
HOT bool may_be_shrunk_stack(size_t tag, size_t size) {
  enum { MIN_SLOTS = 45, MAX_SLOTS = 1000000 };
  return tag == 0 && size % (2 * SLOT_BYTES) == SLOT_BYTES && size >= MIN_SLOTS * SLOT_BYTES &&
         size < MAX_SLOTS * SLOT_BYTES;
}

NOT_INLINED static void *make_block(Ledger *self, size_t tag, size_t size) {
  self->new_stack = NULL;
  self->was_called = true;
  if (tag == TAG_OF_PROBE) return self->inner(self->inner_data, NULL, tag, size);
  bool may_be_stack = may_be_shrunk_stack(tag, size);
  if (!may_be_stack && is_refused(self, size)) return NULL;
  void *block = ask_inner(self, NULL, tag, size);
  if (block == NULL) return NULL;
  give_to(self, self->payer, block, size);
  if (may_be_stack) {
    self->new_stack = block;
    self->new_stack_bytes = size;
  }
  return block;
}

void ledger_note_growth(Ledger *self, const void *before, const void *after, size_t bytes) {
  size_t earlier_bytes = self->enlarged == before ? self->enlarged_bytes : 0;
  self->enlarged = after;
  self->enlarged_bytes = earlier_bytes + bytes;
  self->upcalls->has_enlarged(self->rt, earlier_bytes, bytes);
}

NOT_INLINED static void *resize_block(Ledger *self, void *block, size_t old_size, size_t size) {
  self->new_stack = NULL;
  AccountId owner = self->payer;
  if (old_size >= GRAIN_BYTES) {
    const Mark *place = marks_find(&self->marks, block);
    owner = place != NULL ? *place & MAX_ACCOUNT_ID : 0;
  }
  if (owner == self->payer && size > old_size && is_refused(self, size)) return NULL;
  void *result = ask_inner(self, block, old_size, size);
  if (result == NULL) return NULL;
  disown(self, block, old_size);
  give_to(self, owner, result, size);
  if (owner != self->payer && self->payer != 0) {
    if (size > old_size)
      ledger_note_growth(self, block, result, size - old_size);
    else
      self->enlarged = NULL;
  }
  return result;
}

static void free_ledger(Ledger *self) {
  ledger_free_reserve(self);
  marks_close(&self->marks);
  self->inner(self->inner_data, self->accounts, self->account_count * sizeof(Account), 0);
  self->inner(self->inner_data, self, sizeof *self, 0);
}

NOT_INLINED static void *free_slowly(Ledger *self, void *block, size_t size) {
  lua_Alloc inner = self->inner;
  void *inner_data = self->inner_data;
  void *stack = self->new_stack;
  self->new_stack = NULL;
  AccountId owner = disown(self, block, size);
  if (is_last_block(self->main_thread, block, size)) {
    free_ledger(self);
  } else if (size > self->new_stack_bytes && size % SLOT_BYTES == 0) {
    disown(self, stack, self->new_stack_bytes);
    give_to(self, owner, stack, self->new_stack_bytes);
  }
  return inner(inner_data, block, size, 0);
}

/* Nearly every call frees a block or makes a small one, and returns from here. */
static void *allocate_and_count(void *data, void *block, size_t old_size, size_t size) {
  enum { SMALL = 512 }; /* No realm can start under a limit as low as this. */
  Ledger *self = data;
  if (size == 0) {
    if (block == NULL) return self->inner(self->inner_data, block, old_size, 0);
    if (UNLIKELY(self->new_stack != NULL || is_last_block(self->main_thread, block, old_size)))
      return free_slowly(self, block, old_size);
    disown(self, block, old_size);
    return self->inner(self->inner_data, block, old_size, 0);
  }
  if (block != NULL) return resize_block(self, block, old_size, size);
  if (UNLIKELY(size - GRAIN_BYTES > SMALL)) return make_block(self, old_size, size);
  self->new_stack = NULL;
  block = ask_inner(self, NULL, old_size, size);
  if (self->payer == 0 || block == NULL) return block;
  Mark *place = marks_find(&self->marks, block);
  if (UNLIKELY(place == NULL)) {
    give_to(self, self->payer, block, size);
  } else {
    *place = (Mark)self->payer;
    charge(self, self->payer, size);
  }
  return block;
}

bool ledger_is_connected(lua_State *L, Runtime *rt) {
  enum { SIZE = 8192 };
  void *data = NULL;
  lua_Alloc outermost = lua_getallocf(L, &data);
  if (data == rt->ledger) return true;
  rt->ledger->was_called = false;
  void *block = outermost(data, NULL, TAG_OF_PROBE, SIZE);
  if (block != NULL) outermost(data, block, SIZE, 0);
  return block == NULL || rt->ledger->was_called;
}

void ledger_install(lua_State *L, Runtime *rt, const LedgerUpcalls *upcalls) {
  Ledger made = {.main_thread = rt->main_thread, .rt = rt, .upcalls = upcalls};
  made.inner = lua_getallocf(L, &made.inner_data);
  made.account_count = 1;
  Ledger *self = made.inner(made.inner_data, NULL, 0, sizeof *self);
  made.accounts = made.inner(made.inner_data, NULL, 0, sizeof(Account));
  if (self == NULL || made.accounts == NULL ||
      !marks_open(&made.marks, made.inner, made.inner_data)) {
    if (self != NULL) made.inner(made.inner_data, self, sizeof *self, 0);
    if (made.accounts != NULL) made.inner(made.inner_data, made.accounts, sizeof(Account), 0);
    lua_pushliteral(L, "not enough memory");
    lua_error(L);
    return;
  }
  made.accounts[0] = (Account){.max_request = SIZE_MAX, .state = ACCOUNT_OPEN};
  *self = made;
  rt->ledger = self;
  lua_setallocf(L, allocate_and_count, self);
}
