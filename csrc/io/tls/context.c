/* Contexts: the certificates and settings that sessions share. */
#include <string.h>

#include "tls.h"

enum { SETTINGS = 1 };

/* [-0, +1, e] */
static const char *get_setting(lua_State *L, const char *name, size_t *size) {
  lua_getfield(L, SETTINGS, name);
  return lua_tolstring(L, -1, size);
}

/* [-0, +1, e] */
static bool is_set(lua_State *L, const char *name) {
  lua_getfield(L, SETTINGS, name);
  return lua_toboolean(L, -1);
}

/* The server's order decides. RFC 7301 has a client that shares no protocol refused. */
static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *chosen_size,
                           const unsigned char *offered, unsigned offered_size, void *data) {
  const Context *context = data;
  (void)ssl;
  int outcome = SSL_select_next_proto((unsigned char **)chosen, chosen_size, context->protocols,
                                      (unsigned)context->protocols_size, offered, offered_size);
  return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static void require_tls_1_2(SSL_CTX *handle) {
  if (SSL_CTX_get_min_proto_version(handle) < TLS1_2_VERSION)
    SSL_CTX_set_min_proto_version(handle, TLS1_2_VERSION);
}

static void configure(Context *context) {
  SSL_CTX *handle = context->handle;
  require_tls_1_2(handle);
  SSL_CTX_set_options(handle, SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(handle, SSL_MODE_RELEASE_BUFFERS);
  /* Clients resume with tickets, which cost a server no memory. */
  SSL_CTX_set_session_cache_mode(handle, SSL_SESS_CACHE_OFF);
  if (context->is_server && context->protocols_size > 0)
    SSL_CTX_set_alpn_select_cb(handle, choose_protocol, context);
}

/* A client that resumes shows no certificate, so a ticket would let it in after its own expired. */
static bool ask_for_certificates(SSL_CTX *handle, X509_STORE *store) {
  SSL_CTX_set_options(handle, SSL_OP_NO_TICKET);
  SSL_CTX_set_num_tickets(handle, 0);
  STACK_OF(X509) *issuers = X509_STORE_get1_all_certs(store);
  bool is_listed = issuers != NULL;
  for (int i = 0; is_listed && i < sk_X509_num(issuers); i++)
    is_listed = SSL_CTX_add_client_CA(handle, sk_X509_value(issuers, i));
  sk_X509_pop_free(issuers, X509_free);
  return is_listed;
}

static bool trust(const Context *context, X509_STORE *store) {
  SSL_CTX_set1_cert_store(context->handle, store);
  SSL_CTX_set_verify(context->handle, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
  return !context->is_server || ask_for_certificates(context->handle, store);
}

/* [-0, +3, e] Returns the name of the option whose file is at fault, or else NULL. */
static const char *use_certificates(lua_State *L, const Context *context) {
  size_t chain_size = 0, key_size = 0;
  const char *chain = get_setting(L, "chain", &chain_size);
  const char *key = get_setting(L, "key", &key_size);
  if (lua_getfield(L, SETTINGS, "authorities") != LUA_TNIL) {
    const Authorities *authorities = luaL_checkudata(L, -1, AUTHORITIES_TYPE);
    luaL_argcheck(L, authorities->store != NULL, SETTINGS, "the authorities are closed");
    if (!trust(context, authorities->store)) return "caFile";
  }
  if (chain == NULL) return NULL;
  if (!pem_use_chain(context->handle, chain, chain_size)) return "certFile";
  return pem_use_key(context->handle, key, key_size) ? NULL : "keyFile";
}

int tls_new_context(lua_State *L) {
  size_t size = 0;
  luaL_checktype(L, SETTINGS, LUA_TTABLE);
  bool is_server = is_set(L, "server");
  lua_getfield(L, SETTINGS, "protocols");
  const char *protocols = luaL_checklstring(L, -1, &size);
  Context *context = lua_newuserdatauv(L, sizeof *context + size, 0);
  int index = lua_gettop(L);
  *context = (Context){.is_server = is_server, .protocols_size = size};
  memcpy(context->protocols, protocols, size);
  luaL_setmetatable(L, CONTEXT_TYPE);
  forget_errors();
  context->handle = SSL_CTX_new(is_server ? TLS_server_method() : TLS_client_method());
  if (context->handle == NULL) return raise_failure(L);
  configure(context);
  const char *faulty = use_certificates(L, context);
  if (faulty != NULL) {
    SSL_CTX_free(context->handle);
    context->handle = NULL;
    return push_load_failure(L, faulty);
  }
  lua_settop(L, index);
  return 1;
}

const Context *check_context(lua_State *L) {
  const Context *context = luaL_checkudata(L, 1, CONTEXT_TYPE);
  luaL_argcheck(L, context->handle != NULL, 1, "it is closed");
  return context;
}

static bool copy_own_certificate(SSL_CTX *from, SSL_CTX *to) {
  STACK_OF(X509) *chain = NULL;
  X509 *certificate = SSL_CTX_get0_certificate(from);
  SSL_CTX_get0_chain_certs(from, &chain);
  return certificate == NULL ||
         SSL_CTX_use_cert_and_key(to, certificate, SSL_CTX_get0_privatekey(from), chain, 1);
}

/* These two stores are used in the place of the ordinary one, which libcurl goes on to change. */
static bool copy_trust(SSL_CTX *from, SSL_CTX *to) {
  X509_STORE *store = SSL_CTX_get_cert_store(from);
  SSL_CTX_set_verify(to, SSL_VERIFY_PEER, NULL);
  return SSL_CTX_set1_verify_cert_store(to, store) && SSL_CTX_set1_chain_cert_store(to, store);
}

/* Has the SSL_CTX of another library's client judge and show certificates as this context does. */
static int context_impose_on(lua_State *L) {
  SSL_CTX *from = check_context(L)->handle;
  luaL_checktype(L, 2, LUA_TLIGHTUSERDATA);
  SSL_CTX *to = lua_touserdata(L, 2);
  const char *name = luaL_optstring(L, 3, NULL);
  X509_VERIFY_PARAM *rules = SSL_CTX_get0_param(to);
  forget_errors();
  require_tls_1_2(to);
  bool is_done = copy_trust(from, to) && copy_own_certificate(from, to) &&
                 (name == NULL || expect_address(rules, name) || expect_host(rules, name));
  return is_done ? 0 : raise_failure(L);
}

/*
 * libcurl does not say whom a context is for, so `csrc/io/fetch/transfer.c` has it mark a proxy's.
 * If the system's settings put that mark on every context, none is taken for a proxy's.
 */
static int context_is_for_proxy(lua_State *L) {
  uint64_t usual = SSL_CTX_get_options(check_context(L)->handle);
  luaL_checktype(L, 2, LUA_TLIGHTUSERDATA);
  uint64_t added = SSL_CTX_get_options(lua_touserdata(L, 2)) & ~usual;
  lua_pushboolean(L, (added & SSL_OP_DONT_INSERT_EMPTY_FRAGMENTS) != 0);
  return 1;
}

/* Each session has its own reference to the handle, and so goes on. */
static int context_close(lua_State *L) {
  Context *context = luaL_checkudata(L, 1, CONTEXT_TYPE);
  SSL_CTX_free(context->handle);
  context->handle = NULL;
  return 0;
}

void define_context(lua_State *L) {
  static const luaL_Reg methods[] = {{"imposeOn", context_impose_on},
                                     {"isForProxy", context_is_for_proxy},
                                     {"close", context_close},
                                     {NULL, NULL}};
  define_type(L, CONTEXT_TYPE, methods, context_close);
}
