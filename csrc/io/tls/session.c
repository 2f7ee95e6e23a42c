/* Sessions: the handshake, and then decrypting and encrypting. */
#include <openssl/x509v3.h>
#include <stdlib.h>

#include "tls.h"

#define SESSION_TYPE "microtask.TlsSession"

typedef struct Session {
  SSL *ssl; /* NULL once it is closed */
  Wire wire;
  bool is_secure;
} Session;

/* OpenSSL explains a failure only if its queue of errors was empty before the call. */
static Session *check_session(lua_State *L) {
  Session *session = luaL_checkudata(L, 1, SESSION_TYPE);
  luaL_argcheck(L, session->ssl != NULL, 1, "it is closed");
  session->wire.input_size = 0;
  if (ERR_peek_error() != 0) ERR_clear_error();
  return session;
}

/* An address is checked as one, and RFC 6066 does not let it be sent as the server's name. */
static bool expect_name(SSL *ssl, const char *name) {
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), name)) return true;
  SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  return SSL_set1_host(ssl, name) && SSL_set_tlsext_host_name(ssl, name);
}

static bool become_client(SSL *ssl, const Context *context, const char *name) {
  SSL_set_connect_state(ssl);
  return SSL_set_alpn_protos(ssl, context->protocols, (unsigned)context->protocols_size) == 0 &&
         (name == NULL || expect_name(ssl, name));
}

int tls_new_session(lua_State *L) {
  const Context *context = luaL_checkudata(L, 1, CONTEXT_TYPE);
  const char *name = luaL_optstring(L, 2, NULL);
  Session *session = lua_newuserdatauv(L, sizeof *session, 1);
  *session = (Session){0};
  luaL_setmetatable(L, SESSION_TYPE);
  /* The choice of a protocol reads the context's own memory. */
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  ERR_clear_error();
  session->ssl = SSL_new(context->handle);
  BIO *bio = session->ssl != NULL ? wire_new_bio(&session->wire) : NULL;
  if (bio != NULL) SSL_set_bio(session->ssl, bio, bio);
  if (bio == NULL || (!context->is_server && !become_client(session->ssl, context, name)))
    return luaL_error(L, "TLS: %s", describe_error(ERR_get_error()));
  if (context->is_server) SSL_set_accept_state(session->ssl);
  return 1;
}

static bool is_about_certificates(unsigned long error) {
  switch (ERR_GET_LIB(error) == ERR_LIB_SSL ? ERR_GET_REASON(error) : 0) {
  case SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE:
  case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
  case SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED:
  case SSL_R_SSLV3_ALERT_CERTIFICATE_REVOKED:
  case SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN:
  case SSL_R_SSLV3_ALERT_UNSUPPORTED_CERTIFICATE:
  case SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED:
  case SSL_R_TLSV1_ALERT_UNKNOWN_CA: return true;
  default: return false;
  }
}

/* [-0, +2, m] Pushes the code and the description of OpenSSL's failure. */
static int push_failure(lua_State *L, const Session *session) {
  unsigned long error = ERR_peek_last_error();
  long verdict = SSL_get_verify_result(session->ssl);
  bool is_refused = verdict != X509_V_OK && SSL_get_verify_mode(session->ssl) != SSL_VERIFY_NONE;
  ERR_clear_error();
  lua_pushstring(L, is_refused || is_about_certificates(error) ? "ECERT" : "EPROTO");
  lua_pushstring(L, is_refused ? X509_verify_cert_error_string(verdict) : describe_error(error));
  return 2;
}

/* [-0, +1, m] Pushes the plain bytes. Returns why there are no more, as `SSL_get_error` does. */
static int push_decrypted(lua_State *L, Session *session) {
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
  int outcome = status > 0 ? SSL_ERROR_WANT_READ : SSL_get_error(session->ssl, status);
  luaL_pushresult(&plain);
  return outcome;
}

static int session_decrypt(lua_State *L) {
  Session *session = check_session(L);
  session->wire.input = luaL_checklstring(L, 2, &session->wire.input_size);
  int outcome = push_decrypted(L, session);
  wire_take_output(L, &session->wire);
  if (outcome == SSL_ERROR_WANT_READ) return 2;
  if (outcome != SSL_ERROR_ZERO_RETURN) return 2 + push_failure(L, session);
  lua_pushliteral(L, "end");
  return 3;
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
    return 1 + push_failure(L, session);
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
  luaL_newmetatable(L, SESSION_TYPE);
  luaL_newlib(L, methods);
  lua_setfield(L, -2, "__index");
  lua_pushcfunction(L, session_close);
  lua_setfield(L, -2, "__gc");
  lua_pop(L, 1);
}
