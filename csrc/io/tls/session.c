/* Sessions: the handshake, and then decrypting and encrypting. */
#include <stdlib.h>

#include "tls.h"

#define SESSION_TYPE "microtask.TlsSession"

typedef struct Session {
  SSL *ssl; /* NULL once it is closed */
  Wire wire;
  bool is_secure;
} Session;

static Session *check_session(lua_State *L) {
  Session *session = luaL_checkudata(L, 1, SESSION_TYPE);
  luaL_argcheck(L, session->ssl != NULL, 1, "it is closed");
  session->wire.input_size = 0;
  forget_errors();
  return session;
}

/* An address is checked as one, and RFC 6066 does not let it be sent as the server's name. */
static bool expect_name(SSL *ssl, const char *name) {
  if (expect_address(SSL_get0_param(ssl), name)) return true;
  return expect_host(SSL_get0_param(ssl), name) && SSL_set_tlsext_host_name(ssl, name);
}

static bool become_client(SSL *ssl, const Context *context, const char *name) {
  SSL_set_connect_state(ssl);
  return SSL_set_alpn_protos(ssl, context->protocols, (unsigned)context->protocols_size) == 0 &&
         (name == NULL || expect_name(ssl, name));
}

int tls_new_session(lua_State *L) {
  const Context *context = check_context(L);
  const char *name = luaL_optstring(L, 2, NULL);
  Session *session = lua_newuserdatauv(L, sizeof *session, 1);
  *session = (Session){0};
  luaL_setmetatable(L, SESSION_TYPE);
  /* The choice of a protocol reads the context's own memory. */
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  forget_errors();
  session->ssl = SSL_new(context->handle);
  BIO *bio = session->ssl != NULL ? wire_new_bio(&session->wire) : NULL;
  if (bio != NULL) SSL_set_bio(session->ssl, bio, bio);
  if (bio == NULL || (!context->is_server && !become_client(session->ssl, context, name)))
    return raise_failure(L);
  if (context->is_server) SSL_set_accept_state(session->ssl);
  return 1;
}

/* A peer sends "decrypt error" when the signature of a certificate is wrong. */
static const char *find_code(unsigned long error) {
  switch (ERR_GET_LIB(error) == ERR_LIB_SSL ? ERR_GET_REASON(error) : 0) {
  case SSL_R_CERTIFICATE_VERIFY_FAILED:
  case SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE:
  case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
  case SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED:
  case SSL_R_SSLV3_ALERT_CERTIFICATE_REVOKED:
  case SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN:
  case SSL_R_SSLV3_ALERT_UNSUPPORTED_CERTIFICATE:
  case SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED:
  case SSL_R_TLSV1_ALERT_ACCESS_DENIED:
  case SSL_R_TLSV1_ALERT_DECRYPT_ERROR:
  case SSL_R_TLSV1_ALERT_UNKNOWN_CA: return "ECERT";
  case SSL_R_UNEXPECTED_EOF_WHILE_READING: return "ECONNRESET";
  default: return "EPROTO";
  }
}

int tls_find_code(lua_State *L) {
  lua_pushstring(L, find_code((unsigned long)luaL_checkinteger(L, 1)));
  return 1;
}

/* Why a session stops decrypting. It is found before Lua allocates, which may close the session. */
typedef struct Stop {
  const char *code, *description;
} Stop;

/*
 * The cause is TLS's own first error. Those of ciphers come before it, and summaries after. A lack
 * of memory is looked for in them all, since OpenSSL clears errno as it sends its alert.
 */
static unsigned long find_cause(void) {
  unsigned long cause = 0;
  for (unsigned long error = ERR_get_error(); error != 0; error = ERR_get_error()) {
    if (ERR_GET_REASON(error) == ERR_R_MALLOC_FAILURE) errno = ENOMEM;
    if (ERR_GET_LIB(cause) != ERR_LIB_SSL) cause = error;
  }
  return cause;
}

static Stop find_failure(const Session *session) {
  unsigned long error = find_cause();
  long verdict = SSL_get_verify_result(session->ssl);
  if (lacked_memory() || verdict == X509_V_ERR_OUT_OF_MEM)
    return (Stop){"ENOMEM", NO_MEMORY_MESSAGE};
  if (verdict != X509_V_OK && SSL_get_verify_mode(session->ssl) != SSL_VERIFY_NONE)
    return (Stop){"ECERT", X509_verify_cert_error_string(verdict)};
  return (Stop){find_code(error), describe_error(error)};
}

static Stop find_stop(const Session *session, int status) {
  switch (SSL_get_error(session->ssl, status)) {
  case SSL_ERROR_WANT_READ: return (Stop){SSL_in_init(session->ssl) ? "handshake" : NULL, NULL};
  case SSL_ERROR_ZERO_RETURN: return (Stop){"end", NULL};
  default: return find_failure(session);
  }
}

/* [-0, +2, m] */
static int push_stop(lua_State *L, Stop stop) {
  lua_pushstring(L, stop.code);
  lua_pushstring(L, stop.description);
  return 2;
}

/* [-0, +1, m] Pushes the plain bytes. A finalizer that closes the session empties its input too. */
static Stop push_decrypted(lua_State *L, Session *session) {
  luaL_Buffer plain;
  char record[SSL3_RT_MAX_PLAIN_LENGTH];
  int status = 1;
  luaL_buffinit(L, &plain);
  if (!session->is_secure) {
    status = SSL_do_handshake(session->ssl);
    session->is_secure = status == 1;
  }
  while (status > 0 && session->wire.input_size > 0) {
    status = SSL_read(session->ssl, record, sizeof record);
    if (status > 0) luaL_addlstring(&plain, record, (size_t)status);
  }
  Stop stop = status > 0 ? (Stop){0} : find_stop(session, status);
  luaL_pushresult(&plain);
  return stop;
}

/* If it raises, bytes are lost that OpenSSL has counted, so the caller must read no more. */
static int session_decrypt(lua_State *L) {
  Session *session = check_session(L);
  session->wire.input = luaL_checklstring(L, 2, &session->wire.input_size);
  Stop stop = push_decrypted(L, session);
  wire_take_output(L, &session->wire);
  return stop.code == NULL ? 2 : 2 + push_stop(L, stop);
}

static int session_encrypt(lua_State *L) {
  size_t size = 0;
  Session *session = check_session(L);
  const char *bytes = luaL_checklstring(L, 2, &size);
  size_t from = (size_t)luaL_checkinteger(L, 3);
  size_t to = (size_t)luaL_checkinteger(L, 4);
  luaL_argcheck(L, from < to && to <= size, 4, "out of range");
  if (!SSL_write_ex(session->ssl, bytes + from, to - from, &size)) {
    luaL_pushfail(L);
    return 1 + push_stop(L, find_failure(session));
  }
  wire_take_output(L, &session->wire);
  return 1;
}

static int session_closing_message(lua_State *L) {
  Session *session = check_session(L);
  if (SSL_shutdown(session->ssl) < 0) ERR_clear_error();
  wire_take_output(L, &session->wire);
  return 1;
}

static int session_is_secure(lua_State *L) {
  const Session *session = check_session(L);
  const unsigned char *protocol = NULL;
  unsigned size = 0;
  SSL_get0_alpn_selected(session->ssl, &protocol, &size);
  lua_pushboolean(L, session->is_secure);
  if (size > 0) lua_pushlstring(L, (const char *)protocol, size);
  return size > 0 ? 2 : 1;
}

static int session_close(lua_State *L) {
  Session *session = luaL_checkudata(L, 1, SESSION_TYPE);
  SSL_free(session->ssl);
  free(session->wire.output);
  *session = (Session){0};
  return 0;
}

void define_session(lua_State *L) {
  static const luaL_Reg methods[] = {{"decrypt", session_decrypt},
                                     {"encrypt", session_encrypt},
                                     {"closingMessage", session_closing_message},
                                     {"isSecure", session_is_secure},
                                     {"close", session_close},
                                     {NULL, NULL}};
  define_type(L, SESSION_TYPE, methods, session_close);
}
