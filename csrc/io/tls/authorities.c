/* Authorities: the certificates that are trusted. Contexts share them, since they may be many. */
#include "tls.h"

static bool add_entries(X509_STORE *store, STACK_OF(X509_INFO) * entries, int *count) {
  for (int i = 0; i < sk_X509_INFO_num(entries); i++) {
    X509 *certificate = sk_X509_INFO_value(entries, i)->x509;
    if (certificate != NULL && !X509_STORE_add_cert(store, certificate)) return false;
    *count += certificate != NULL;
  }
  return true;
}

/* Without folders to look in, a text with no certificate could only be a mistake. */
static bool fill_store(X509_STORE *store, const char *text, size_t size, const char *folders) {
  int count = 0;
  STACK_OF(X509_INFO) *entries = pem_read_entries(text, size);
  bool is_filled = entries != NULL && add_entries(store, entries, &count);
  sk_X509_INFO_pop_free(entries, X509_INFO_free);
  if (!is_filled) return false;
  if (folders != NULL) return X509_STORE_load_path(store, folders);
  if (count == 0) ERR_raise(ERR_LIB_X509, X509_R_NO_CERTIFICATE_FOUND);
  return count > 0;
}

int tls_new_authorities(lua_State *L) {
  size_t size = 0;
  const char *text = luaL_checklstring(L, 1, &size);
  const char *folders = luaL_optstring(L, 2, NULL);
  Authorities *authorities = lua_newuserdatauv(L, sizeof *authorities, 0);
  *authorities = (Authorities){0};
  luaL_setmetatable(L, AUTHORITIES_TYPE);
  forget_errors();
  X509_STORE *store = X509_STORE_new();
  if (store == NULL || !fill_store(store, text, size, folders)) {
    X509_STORE_free(store);
    return push_load_failure(L, "caFile");
  }
  /* Whatever is in the store is trusted, even an issuer that is given without its root. */
  X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
  authorities->store = store;
  return 1;
}

int tls_find_default_paths(lua_State *L) {
  lua_pushstring(L, X509_get_default_cert_file());
  lua_pushstring(L, X509_get_default_cert_dir());
  return 2;
}

static int authorities_close(lua_State *L) {
  Authorities *authorities = luaL_checkudata(L, 1, AUTHORITIES_TYPE);
  X509_STORE_free(authorities->store);
  authorities->store = NULL;
  return 0;
}

void define_authorities(lua_State *L) {
  static const luaL_Reg methods[] = {{"close", authorities_close}, {NULL, NULL}};
  define_type(L, AUTHORITIES_TYPE, methods, authorities_close);
}
