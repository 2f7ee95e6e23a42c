/* Certificates and keys, from the text of PEM files. */
#include <openssl/pem.h>

#include "tls.h"

/* Without this, OpenSSL would stop the loop to ask for an encrypted key's password. */
static int refuse_password(char *password, int size, int is_writing, void *data) {
  (void)password, (void)size, (void)is_writing, (void)data;
  return -1;
}

/* Without memory for its key, OpenSSL keeps a certificate that can never be used. */
static bool has_lost_a_key(const STACK_OF(X509_INFO) * entries) {
  for (int i = 0; lacked_memory() && i < sk_X509_INFO_num(entries); i++) {
    const X509 *certificate = sk_X509_INFO_value(entries, i)->x509;
    if (certificate != NULL && X509_get0_pubkey(certificate) == NULL) return true;
  }
  return false;
}

STACK_OF(X509_INFO) * pem_read_entries(const char *text, size_t size) {
  BIO *bio = BIO_new_mem_buf(text, (int)size);
  if (bio == NULL) return NULL;
  STACK_OF(X509_INFO) *entries = PEM_X509_INFO_read_bio(bio, NULL, refuse_password, NULL);
  BIO_free(bio);
  if (!has_lost_a_key(entries)) return entries;
  sk_X509_INFO_pop_free(entries, X509_INFO_free);
  return NULL;
}

bool pem_use_chain(SSL_CTX *handle, const char *text, size_t size) {
  STACK_OF(X509_INFO) *entries = pem_read_entries(text, size);
  bool is_used = entries != NULL;
  int count = 0;
  for (int i = 0; is_used && i < sk_X509_INFO_num(entries); i++) {
    X509 *certificate = sk_X509_INFO_value(entries, i)->x509;
    if (certificate == NULL) continue;
    is_used = count++ == 0 ? SSL_CTX_use_certificate(handle, certificate)
                           : SSL_CTX_add1_chain_cert(handle, certificate);
  }
  sk_X509_INFO_pop_free(entries, X509_INFO_free);
  if (is_used && count == 0) ERR_raise(ERR_LIB_X509, X509_R_NO_CERTIFICATE_FOUND);
  return is_used && count > 0;
}

bool pem_use_key(SSL_CTX *handle, const char *text, size_t size) {
  BIO *bio = BIO_new_mem_buf(text, (int)size);
  EVP_PKEY *key = bio != NULL ? PEM_read_bio_PrivateKey(bio, NULL, refuse_password, NULL) : NULL;
  bool is_pair =
      key != NULL && SSL_CTX_use_PrivateKey(handle, key) && SSL_CTX_check_private_key(handle);
  EVP_PKEY_free(key);
  BIO_free(bio);
  return is_pair;
}

int push_load_failure(lua_State *L, const char *option) {
  if (lacked_memory()) return raise_no_memory(L);
  const char *description = describe_error(ERR_peek_error());
  ERR_clear_error();
  luaL_pushfail(L);
  lua_pushstring(L, option);
  lua_pushstring(L, description);
  return 3;
}
