/*
 * The tables and long strings that the packer has met, numbered from 1. A Lua table would do, but
 * it makes packing many small records a quarter slower.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "threads.h"

#define FIRST_SLOT_COUNT 16

typedef struct Slot {
  const void *address;
  lua_Integer number;
} Slot;

/* Objects that were made one after another get slots near each other, which the cache favours. */
static Slot *find_slot(Message *memory, const void *address) {
  Slot *slots = (Slot *)(void *)memory->bytes;
  size_t mask = memory->capacity / sizeof(Slot) - 1;
  size_t bits = (size_t)(uintptr_t)address / 32;
  size_t stride = (bits * 0x9E3779B1U >> 16) | 1;
  size_t index = bits & mask;
  while (slots[index].address != NULL && slots[index].address != address)
    index = (index + stride) & mask;
  return &slots[index];
}

static Message *grow_slots(Seen *seen) {
  Message *old = *seen->box;
  size_t size = old != NULL ? 4 * old->capacity : FIRST_SLOT_COUNT * sizeof(Slot);
  Message *grown = message_new(MESSAGE_CALL, 0, size);
  if (grown == NULL) return NULL;
  memset(grown->bytes, 0, size);
  for (size_t at = 0; old != NULL && at < old->capacity; at += sizeof(Slot)) {
    const Slot *slot = (const Slot *)(void *)&old->bytes[at];
    if (slot->address != NULL) *find_slot(grown, slot->address) = *slot;
  }
  free(old);
  return *seen->box = grown;
}

void seen_reset(Seen *seen) {
  Message *memory = *seen->box;
  seen->count = 0;
  if (memory != NULL && memory->capacity == FIRST_SLOT_COUNT * sizeof(Slot)) {
    memset(memory->bytes, 0, FIRST_SLOT_COUNT * sizeof(Slot));
  } else {
    free(memory);
    *seen->box = NULL;
  }
}

lua_Integer seen_add(lua_State *L, Seen *seen, const void *address) {
  Message *memory = *seen->box;
  if (memory == NULL || (size_t)seen->count * 3 * sizeof(Slot) >= 2 * memory->capacity)
    memory = grow_slots(seen);
  if (memory == NULL) return luaL_error(L, "not enough memory");
  Slot *slot = find_slot(memory, address);
  if (slot->address != NULL) return slot->number;
  *slot = (Slot){address, ++seen->count};
  return 0;
}
