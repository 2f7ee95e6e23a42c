/* The keys of a WebSocket's opening handshake. */
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include "../wire.h"

#define KEY_SIZE 16

/* RFC 6455 fixes this. */
#define KEY_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"

static int return_base64(lua_State *L, const unsigned char *bytes, int size) {
  unsigned char text[2 * SHA_DIGEST_LENGTH];
  lua_pushlstring(L, (const char *)text, (size_t)EVP_EncodeBlock(text, bytes, size));
  return 1;
}

static int wire_new_key(lua_State *L) {
  unsigned char key[KEY_SIZE];
  errno = 0;
  if (RAND_bytes(key, sizeof key) != 1) return raise_failure(L, "OpenSSL has no random bytes");
  return return_base64(L, key, sizeof key);
}

static int wire_answer_key(lua_State *L) {
  const char *text = lua_pushfstring(L, "%s" KEY_SUFFIX, luaL_checkstring(L, 1));
  unsigned char digest[SHA_DIGEST_LENGTH];
  errno = 0;
  if (SHA1((const unsigned char *)text, strlen(text), digest) == NULL)
    return raise_failure(L, "OpenSSL has no SHA-1");
  return return_base64(L, digest, sizeof digest);
}

void define_keys(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"newKey", wire_new_key}, {"answerKey", wire_answer_key}, {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
}
