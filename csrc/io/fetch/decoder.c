/*
 * Decoding one layer of a compressed body, a piece at a time. libcurl's own decoding does not
 * notice a body that is cut short, and cannot be paused inside what one read has brought.
 */
#define ZLIB_CONST
#include <brotli/decode.h>
#include <zlib.h>

#include "fetch.h"

#define DECODER_TYPE "microtask.Decoder"
#define PIECE_BYTES ((size_t)64 * 1024)
#define GZIP_FIRST_BYTE 0x1F

typedef enum Format { FORMAT_GZIP, FORMAT_DEFLATE, FORMAT_BROTLI } Format;

static const char NO_MEMORY[] = NO_MEMORY_MESSAGE;

/* Its user value is the string that `input` points into. */
typedef struct Decoder {
  Format format;
  bool has_begun, has_ended;
  const uint8_t *input;
  size_t input_size;
  z_stream zlib;
  BrotliDecoderState *brotli;
} Decoder;

/* Some servers send "deflate" without zlib's header, whose first four bits are the method. */
static bool begin(Decoder *decoder) {
  if (decoder->format == FORMAT_BROTLI) {
    decoder->brotli = BrotliDecoderCreateInstance(NULL, NULL, NULL);
    return decoder->brotli != NULL;
  }
  bool is_bare = decoder->format == FORMAT_DEFLATE && (*decoder->input & 0x0F) != Z_DEFLATED;
  const int ANY_HEADER = 32;
  return inflateInit2(&decoder->zlib, is_bare ? -MAX_WBITS : MAX_WBITS + ANY_HEADER) == Z_OK;
}

/* These two return what is wrong with the input, if anything is, and lessen `room`. */

static const char *run_zlib(Decoder *decoder, uint8_t *output, size_t *room) {
  z_stream *zlib = &decoder->zlib;
  zlib->next_in = decoder->input;
  zlib->avail_in = (uInt)decoder->input_size;
  zlib->next_out = output;
  zlib->avail_out = (uInt)*room;
  int status = inflate(zlib, Z_NO_FLUSH);
  decoder->input = zlib->next_in;
  decoder->input_size = zlib->avail_in;
  *room = zlib->avail_out;
  decoder->has_ended = status == Z_STREAM_END;
  if (status == Z_OK || status == Z_STREAM_END || status == Z_BUF_ERROR) return NULL;
  if (status == Z_MEM_ERROR) return NO_MEMORY;
  return zlib->msg != NULL ? zlib->msg : zError(status);
}

static const char *run_brotli(Decoder *decoder, uint8_t *output, size_t *room) {
  BrotliDecoderResult result = BrotliDecoderDecompressStream(decoder->brotli, &decoder->input_size,
                                                             &decoder->input, room, &output, NULL);
  decoder->has_ended = result == BROTLI_DECODER_RESULT_SUCCESS;
  if (result != BROTLI_DECODER_RESULT_ERROR) return NULL;
  BrotliDecoderErrorCode code = BrotliDecoderGetErrorCode(decoder->brotli);
  bool lacks_memory = code <= BROTLI_DECODER_ERROR_ALLOC_CONTEXT_MODES &&
                      code >= BROTLI_DECODER_ERROR_ALLOC_BLOCK_TYPE_TREES;
  return lacks_memory ? NO_MEMORY : "bad Brotli data";
}

/* gzip may have several members. Anything else after the end is dropped, as browsers drop it. */
static void pass_the_end(Decoder *decoder) {
  if (decoder->format == FORMAT_GZIP && *decoder->input == GZIP_FIRST_BYTE) {
    inflateReset(&decoder->zlib);
    decoder->has_ended = false;
  } else {
    decoder->input_size = 0;
  }
}

static int decoder_pull(lua_State *L) {
  Decoder *decoder = luaL_checkudata(L, 1, DECODER_TYPE);
  if (decoder->input_size > 0 && !decoder->has_begun) {
    if (!begin(decoder)) return raise_no_memory(L);
    decoder->has_begun = true;
  }
  if (decoder->input_size > 0 && decoder->has_ended) pass_the_end(decoder);
  if (!decoder->has_begun || decoder->has_ended) return 0;
  uint8_t piece[PIECE_BYTES];
  size_t room = sizeof piece;
  const char *problem =
      (decoder->format == FORMAT_BROTLI ? run_brotli : run_zlib)(decoder, piece, &room);
  if (problem == NO_MEMORY) return raise_no_memory(L);
  if (problem == NULL && room == sizeof piece && decoder->input_size == 0) return 0;
  lua_pushlstring(L, (const char *)piece, sizeof piece - room);
  lua_pushstring(L, problem);
  return 2;
}

static int decoder_feed(lua_State *L) {
  Decoder *decoder = luaL_checkudata(L, 1, DECODER_TYPE);
  decoder->input = (const uint8_t *)luaL_checklstring(L, 2, &decoder->input_size);
  lua_settop(L, 2);
  lua_setiuservalue(L, 1, 1);
  return 0;
}

static int decoder_is_whole(lua_State *L) {
  const Decoder *decoder = luaL_checkudata(L, 1, DECODER_TYPE);
  lua_pushboolean(L, decoder->has_ended || !decoder->has_begun);
  return 1;
}

static int decoder_close(lua_State *L) {
  Decoder *decoder = luaL_checkudata(L, 1, DECODER_TYPE);
  inflateEnd(&decoder->zlib);
  BrotliDecoderDestroyInstance(decoder->brotli);
  *decoder = (Decoder){.format = decoder->format};
  return 0;
}

int decoder_new(lua_State *L) {
  static const char *const NAMES[] = {"gzip", "deflate", "br", NULL};
  Format format = (Format)luaL_checkoption(L, 1, NULL, NAMES);
  *(Decoder *)lua_newuserdatauv(L, sizeof(Decoder), 1) = (Decoder){.format = format};
  luaL_setmetatable(L, DECODER_TYPE);
  return 1;
}

void decoder_define(lua_State *L) {
  static const luaL_Reg methods[] = {{"feed", decoder_feed},
                                     {"pull", decoder_pull},
                                     {"isWhole", decoder_is_whole},
                                     {"close", decoder_close},
                                     {NULL, NULL}};
  define_type(L, DECODER_TYPE, methods, decoder_close);
}
