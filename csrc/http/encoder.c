/*
 * The module `microtask.http.encoder`: gzip and Brotli, a piece at a time.
 * `lua/microtask/http/types/encoder.lua` describes it.
 *
 * Brotli's encoder ends the process if an allocation gives NULL. So ours never does: it jumps out
 * of the library. That leaves the library's state unsound, so the encoder keeps a list of its
 * blocks, and frees them itself.
 */
#define ZLIB_CONST
#include <brotli/encode.h>
#include <lauxlib.h>
#include <lua.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdlib.h>
#include <zlib.h>

#define ENCODER_TYPE "microtask.Encoder"
#define MAX_PIECE_SIZE ((size_t)1 << 24)
#define ROOM_SIZE ((size_t)16 * 1024)
#define GZIP_HEADER_BITS 16

typedef struct Settings {
  int gzip_level, gzip_window_bits, gzip_memory_level;
  uint32_t brotli_quality, brotli_window_bits;
} Settings;

/* A stream with no known end may be one of thousands that stay open for days. */
static const Settings USUAL = {6, 15, 8, 4, 18};
static const Settings SPARING = {6, 13, 5, 2, 14};

/* It comes before each block, and keeps that as aligned as `malloc` would. */
typedef union Block {
  struct {
    union Block *previous, *next;
  };
  max_align_t alignment;
} Block;

typedef enum Step { STEP_GO_ON, STEP_FLUSH, STEP_FINISH } Step;
typedef enum Outcome { OUTCOME_MORE, OUTCOME_DONE, OUTCOME_FAILED } Outcome;

typedef struct Encoder {
  bool is_brotli, is_closed;
  const Settings *settings;
  Block *blocks;
  jmp_buf *escape;
  z_stream zlib;
  BrotliEncoderState *brotli;
} Encoder;

/* What is left of one call's input, and of the room for its output. */
typedef struct Work {
  Step step;
  const uint8_t *input;
  uint8_t *output;
  size_t input_size, room;
} Work;

static void *allocate(void *opaque, size_t size) {
  Encoder *encoder = opaque;
  Block *block = malloc(sizeof(Block) + size);
  if (block == NULL) longjmp(*encoder->escape, 1);
  block->previous = NULL;
  block->next = encoder->blocks;
  if (block->next != NULL) block->next->previous = block;
  encoder->blocks = block;
  return block + 1;
}

static void *allocate_items(void *opaque, uInt count, uInt size) {
  return allocate(opaque, (size_t)count * size);
}

static void release(void *opaque, void *address) {
  if (address == NULL) return;
  Encoder *encoder = opaque;
  Block *block = (Block *)address - 1;
  *(block->previous != NULL ? &block->previous->next : &encoder->blocks) = block->next;
  if (block->next != NULL) block->next->previous = block->previous;
  free(block);
}

static void close_encoder(Encoder *encoder) {
  encoder->is_closed = true;
  while (encoder->blocks != NULL) {
    Block *block = encoder->blocks;
    encoder->blocks = block->next;
    free(block);
  }
}

static Outcome run_zlib(Encoder *encoder, Work *work) {
  static const int STEPS[] = {Z_NO_FLUSH, Z_SYNC_FLUSH, Z_FINISH};
  const Settings *settings = encoder->settings;
  z_stream *zlib = &encoder->zlib;
  if (zlib->state == NULL) {
    *zlib = (z_stream){.zalloc = allocate_items, .zfree = release, .opaque = encoder};
    if (deflateInit2(zlib, settings->gzip_level, Z_DEFLATED,
                     settings->gzip_window_bits + GZIP_HEADER_BITS, settings->gzip_memory_level,
                     Z_DEFAULT_STRATEGY) != Z_OK)
      return OUTCOME_FAILED;
  }
  zlib->next_in = work->input;
  zlib->avail_in = (uInt)work->input_size;
  zlib->next_out = work->output;
  zlib->avail_out = (uInt)work->room;
  int status = deflate(zlib, STEPS[work->step]);
  work->input = zlib->next_in;
  work->input_size = zlib->avail_in;
  work->room = zlib->avail_out;
  if (status == Z_STREAM_ERROR) return OUTCOME_FAILED;
  return work->room > 0 || status == Z_STREAM_END ? OUTCOME_DONE : OUTCOME_MORE;
}

static Outcome run_brotli(Encoder *encoder, Work *work) {
  static const BrotliEncoderOperation STEPS[] = {BROTLI_OPERATION_PROCESS, BROTLI_OPERATION_FLUSH,
                                                 BROTLI_OPERATION_FINISH};
  if (encoder->brotli == NULL) {
    const Settings *settings = encoder->settings;
    encoder->brotli = BrotliEncoderCreateInstance(allocate, release, encoder);
    BrotliEncoderSetParameter(encoder->brotli, BROTLI_PARAM_QUALITY, settings->brotli_quality);
    BrotliEncoderSetParameter(encoder->brotli, BROTLI_PARAM_LGWIN, settings->brotli_window_bits);
  }
  if (!BrotliEncoderCompressStream(encoder->brotli, STEPS[work->step], &work->input_size,
                                   &work->input, &work->room, &work->output, NULL))
    return OUTCOME_FAILED;
  bool has_more = work->input_size > 0 || BrotliEncoderHasMoreOutput(encoder->brotli);
  return has_more ? OUTCOME_MORE : OUTCOME_DONE;
}

static Outcome run(Encoder *encoder, Work *work) {
  jmp_buf escape;
  encoder->escape = &escape;
  if (setjmp(escape) != 0) return OUTCOME_FAILED;
  return (encoder->is_brotli ? run_brotli : run_zlib)(encoder, work);
}

/* Lua takes these very words, with no position, for its own memory error. */
static int fail_for_memory(lua_State *L, Encoder *encoder) {
  close_encoder(encoder);
  lua_pushliteral(L, "not enough memory");
  return lua_error(L);
}

static int encoder_add(lua_State *L) {
  static const char *const STEPS[] = {"go on", "flush", "finish", NULL};
  Encoder *encoder = luaL_checkudata(L, 1, ENCODER_TYPE);
  Work work = {.step = (Step)luaL_checkoption(L, 3, NULL, STEPS)};
  work.input = (const uint8_t *)luaL_checklstring(L, 2, &work.input_size);
  luaL_argcheck(L, work.input_size <= MAX_PIECE_SIZE, 2, "it is too long for one piece");
  luaL_Buffer buffer;
  luaL_buffinit(L, &buffer);
  size_t room = LUAL_BUFFERSIZE;
  for (Outcome outcome = OUTCOME_MORE; outcome == OUTCOME_MORE; room = ROOM_SIZE) {
    work.output = (uint8_t *)luaL_prepbuffsize(&buffer, room);
    work.room = room;
    /* Making room may have run a finalizer. */
    if (encoder->is_closed) return luaL_error(L, "the encoder is closed");
    outcome = run(encoder, &work);
    if (outcome == OUTCOME_FAILED) return fail_for_memory(L, encoder);
    luaL_addsize(&buffer, room - work.room);
  }
  if (work.step == STEP_FINISH) close_encoder(encoder);
  luaL_pushresult(&buffer);
  return 1;
}

static int encoder_close(lua_State *L) {
  close_encoder(luaL_checkudata(L, 1, ENCODER_TYPE));
  return 0;
}

static int encoder_new(lua_State *L) {
  static const char *const CODINGS[] = {"gzip", "br", NULL};
  Encoder encoder = {.is_brotli = luaL_checkoption(L, 1, NULL, CODINGS) == 1,
                     .settings = lua_toboolean(L, 2) ? &SPARING : &USUAL};
  *(Encoder *)lua_newuserdatauv(L, sizeof encoder, 0) = encoder;
  luaL_setmetatable(L, ENCODER_TYPE);
  return 1;
}

int luaopen_microtask_http_encoder(lua_State *L) {
  static const luaL_Reg methods[] = {{"add", encoder_add},
                                     {"close", encoder_close},
                                     {"__close", encoder_close},
                                     {"__gc", encoder_close},
                                     {NULL, NULL}};
  static const luaL_Reg functions[] = {{"new", encoder_new}, {NULL, NULL}};
  luaL_newmetatable(L, ENCODER_TYPE);
  luaL_setfuncs(L, methods, 0);
  lua_pushvalue(L, -1);
  lua_setfield(L, -2, "__index");
  luaL_newlib(L, functions);
  return 1;
}
