/* What the files of the TLS module share. */
#ifndef MICROTASK_TLS_H
#define MICROTASK_TLS_H

#include <errno.h>
#include <lauxlib.h>
#include <lua.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdbool.h>

#include "../common.h"

#if OPENSSL_VERSION_NUMBER < 0x30000000L
#error "microtask-io needs OpenSSL 3.0 or later"
#endif

#define AUTHORITIES_TYPE "microtask.TlsAuthorities"
#define CONTEXT_TYPE "microtask.TlsParsedContext"

typedef struct Authorities {
  X509_STORE *store; /* NULL once it is closed */
} Authorities;

typedef struct Context {
  SSL_CTX *handle; /* NULL once it is closed */
  bool is_server;
  size_t protocols_size;
  unsigned char protocols[]; /* for ALPN: each name follows a byte with its length */
} Context;

/* The encrypted side of a session. It holds no memory between calls, so an idle session is small.
 */
typedef struct Wire {
  const char *input; /* borrowed from a Lua string for the length of one call */
  size_t input_size;
  char *output;
  size_t output_size;
} Wire;

/* Makes a BIO that reads and writes the wire, or gives NULL if memory has run out. */
INTERNAL BIO *wire_new_bio(Wire *wire);

/* [-0, +1, m] Pushes the output so far, or nil if there is none, and empties it. */
INTERNAL void wire_take_output(lua_State *L, Wire *wire);

/* These three leave the cause of a failure in OpenSSL's queue of errors. */
INTERNAL STACK_OF(X509_INFO) * pem_read_entries(const char *text, size_t size);
INTERNAL bool pem_use_chain(SSL_CTX *handle, const char *text, size_t size);
INTERNAL bool pem_use_key(SSL_CTX *handle, const char *text, size_t size);

/* [-0, +3, m] Pushes a failure, the option whose file is at fault, and that cause. It raises if
 * the cause is a lack of memory. */
INTERNAL int push_load_failure(lua_State *L, const char *option);

/* The first gives false for a name that is no address. */
INTERNAL bool expect_address(X509_VERIFY_PARAM *rules, const char *name);
INTERNAL bool expect_host(X509_VERIFY_PARAM *rules, const char *name);

/* [-0, +0, v] The open context in slot 1. */
INTERNAL const Context *check_context(lua_State *L);

INTERNAL void define_authorities(lua_State *L);
INTERNAL void define_context(lua_State *L);
INTERNAL void define_session(lua_State *L);
INTERNAL int tls_find_code(lua_State *L);
INTERNAL int tls_find_default_paths(lua_State *L);
INTERNAL int tls_new_authorities(lua_State *L);
INTERNAL int tls_new_context(lua_State *L);
INTERNAL int tls_new_session(lua_State *L);
INTERNAL int tls_to_ascii(lua_State *L);

static inline const char *describe_error(unsigned long error) {
  const char *reason = ERR_reason_error_string(error);
  return reason != NULL ? reason : "OpenSSL gave no reason";
}

/* OpenSSL explains a failure only if its queue of errors was empty before the call. */
static inline void forget_errors(void) {
  if (ERR_peek_error() != 0) ERR_clear_error();
  errno = 0;
}

/*
 * Says why a call has failed since `forget_errors`. OpenSSL often blames the certificate or the
 * peer that it had no memory to read, but `malloc` has set errno.
 */
static inline bool lacked_memory(void) {
  return errno == ENOMEM;
}

/* [-0, +0, v] */
static inline int raise_failure(lua_State *L) {
  if (lacked_memory()) return raise_no_memory(L);
  return luaL_error(L, "TLS: %s", describe_error(ERR_get_error()));
}

#endif
