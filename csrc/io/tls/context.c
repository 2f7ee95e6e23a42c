/* Contexts: the certificates and settings that sessions share. */
#include <string.h>

#include "tls.h"

enum { SETTINGS = 1 };

/* [-0, +1, e] */
static const char *get_setting(lua_State *L, const char *name) {
  lua_getfield(L, SETTINGS, name);
  return lua_tostring(L, -1);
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

/* Without this, OpenSSL would stop the loop to ask for an encrypted key's password. */
static int refuse_password(char *password, int size, int is_writing, void *data) {
  (void)password, (void)size, (void)is_writing, (void)data;
  return -1;
}

static void configure(Context *context, bool verifies) {
  static const unsigned char NAME[] = "microtask";
  SSL_CTX *handle = context->handle;
  if (SSL_CTX_get_min_proto_version(handle) < TLS1_2_VERSION)
    SSL_CTX_set_min_proto_version(handle, TLS1_2_VERSION);
  SSL_CTX_set_options(handle, SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(handle, SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_default_passwd_cb(handle, refuse_password);
  /* Clients resume with tickets, which cost a server no memory. Those need the context's name. */
  SSL_CTX_set_session_cache_mode(handle, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_session_id_context(handle, NAME, sizeof NAME);
  if (verifies) SSL_CTX_set_verify(handle, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
  if (context->is_server && context->protocols_size > 0)
    SSL_CTX_set_alpn_select_cb(handle, choose_protocol, context);
}

/* [-0, +3, e] Returns the name of the setting whose file is at fault, or else NULL. */
static const char *load_files(lua_State *L, const Context *context, bool verifies) {
  SSL_CTX *handle = context->handle;
  const char *authorities = get_setting(L, "caFile");
  const char *certificate = get_setting(L, "certFile");
  const char *key = get_setting(L, "keyFile");
  if (authorities != NULL && !SSL_CTX_load_verify_file(handle, authorities)) return "caFile";
  if (authorities != NULL && context->is_server)
    SSL_CTX_set_client_CA_list(handle, SSL_load_client_CA_file(authorities));
  if (authorities == NULL && verifies) SSL_CTX_set_default_verify_paths(handle);
  if (certificate == NULL) return NULL;
  if (!SSL_CTX_use_certificate_chain_file(handle, certificate)) return "certFile";
  bool is_pair = SSL_CTX_use_PrivateKey_file(handle, key, SSL_FILETYPE_PEM) &&
                 SSL_CTX_check_private_key(handle);
  return is_pair ? NULL : "keyFile";
}

static int fail_to_load(lua_State *L, const char *setting) {
  unsigned long error = ERR_peek_error();
  ERR_clear_error();
  luaL_pushfail(L);
  lua_pushstring(L, setting);
  if (ERR_SYSTEM_ERROR(error))
    lua_pushinteger(L, ERR_GET_REASON(error));
  else
    lua_pushstring(L, describe_error(error));
  return 3;
}

int tls_new_context(lua_State *L) {
  size_t size = 0;
  luaL_checktype(L, SETTINGS, LUA_TTABLE);
  bool is_server = is_set(L, "server");
  bool verifies = is_set(L, "verify");
  lua_getfield(L, SETTINGS, "protocols");
  const char *protocols = luaL_checklstring(L, -1, &size);
  Context *context = lua_newuserdatauv(L, sizeof *context + size, 0);
  int index = lua_gettop(L);
  *context = (Context){.is_server = is_server, .protocols_size = size};
  memcpy(context->protocols, protocols, size);
  luaL_setmetatable(L, CONTEXT_TYPE);
  ERR_clear_error();
  context->handle = SSL_CTX_new(is_server ? TLS_server_method() : TLS_client_method());
  if (context->handle == NULL) return luaL_error(L, "TLS: %s", describe_error(ERR_get_error()));
  configure(context, verifies);
  const char *faulty = load_files(L, context, verifies);
  if (faulty != NULL) return fail_to_load(L, faulty);
  lua_settop(L, index);
  return 1;
}

static int free_context(lua_State *L) {
  Context *context = luaL_checkudata(L, 1, CONTEXT_TYPE);
  SSL_CTX_free(context->handle);
  context->handle = NULL;
  return 0;
}

void define_context(lua_State *L) {
  luaL_newmetatable(L, CONTEXT_TYPE);
  lua_pushcfunction(L, free_context);
  lua_setfield(L, -2, "__gc");
  lua_pop(L, 1);
}
