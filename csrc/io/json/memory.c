/*
 * YAJL's memory. It never checks an allocation, so these functions raise Lua's memory error instead
 * of giving NULL. That abandons the parser halfway, as an error in a callback does. It is safe
 * because YAJL has no state outside the parser, and the collector or the C stack owns every block.
 */
#include <string.h>

#include "json.h"

/* [-0, +0, m] The block stays alive as a value in the table, by its address. */
static size_t *allocate_large(ParserMemory *memory, size_t words) {
  lua_State *L = memory->L;
  if (lua_isnil(L, memory->large_blocks)) {
    lua_newtable(L);
    lua_replace(L, memory->large_blocks);
  }
  size_t *block = lua_newuserdatauv(L, words * sizeof *block, 0);
  lua_rawsetp(L, memory->large_blocks, block + 1);
  return block;
}

/* [-0, +0, m] Each block follows a word with its size. */
void *parser_allocate(void *data, size_t size) {
  ParserMemory *memory = data;
  size_t words = 2 + size / sizeof(size_t);
  size_t *block = memory->words + memory->used;
  if (words <= PARSER_WORDS - memory->used)
    memory->used += words;
  else
    block = allocate_large(memory, words);
  *block = size;
  return block + 1;
}

/* [-0, +0, m] */
void parser_free(void *data, void *block) {
  const ParserMemory *memory = data;
  if (lua_isnil(memory->L, memory->large_blocks)) return;
  lua_pushnil(memory->L);
  lua_rawsetp(memory->L, memory->large_blocks, block);
}

/* [-0, +0, m] */
void *parser_reallocate(void *memory, void *old, size_t size) {
  void *block = parser_allocate(memory, size);
  if (old == NULL) return block;
  size_t old_size = ((const size_t *)old)[-1];
  memcpy(block, old, old_size < size ? old_size : size);
  parser_free(memory, old);
  return block;
}
