/* A short name for a string of bytes, for an `etag`. */
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "../wire.h"

/* In base 64 a multiple of three bytes needs no padding. */
#define KEPT_SIZE 18

static int wire_digest(lua_State *L) {
  Span bytes = check_span(L, 1);
  unsigned char digest[SHA256_DIGEST_LENGTH];
  unsigned char text[2 * KEPT_SIZE];
  errno = 0;
  if (SHA256((const unsigned char *)bytes.at, bytes.size, digest) == NULL)
    return raise_failure(L, "OpenSSL has no SHA-256");
  lua_pushlstring(L, (const char *)text, (size_t)EVP_EncodeBlock(text, digest, KEPT_SIZE));
  return 1;
}

void define_digest(lua_State *L) {
  lua_pushcfunction(L, wire_digest);
  lua_setfield(L, -2, "digest");
}
