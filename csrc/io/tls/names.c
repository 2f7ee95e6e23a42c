/* The name that a server's certificate must have. */
#include <idn2.h>
#include <openssl/x509v3.h>

#include "tls.h"

bool expect_address(X509_VERIFY_PARAM *rules, const char *name) {
  errno = 0;
  return X509_VERIFY_PARAM_set1_ip_asc(rules, name);
}

/* RFC 9525 has a wildcard stand for one whole label, and forbids looking at the subject's CN. */
bool expect_host(X509_VERIFY_PARAM *rules, const char *name) {
  /* The name may be an address that `expect_address` had no memory to keep. */
  if (lacked_memory()) return false;
  X509_VERIFY_PARAM_set_hostflags(rules, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS |
                                             X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
  return X509_VERIFY_PARAM_set1_host(rules, name, 0);
}

int tls_to_ascii(lua_State *L) {
  char copy[TLSEXT_MAXLEN_host_name + 1];
  char *made = NULL;
  int status = idn2_to_ascii_8z(luaL_checkstring(L, 1), &made, IDN2_NONTRANSITIONAL);
  if (status == IDN2_MALLOC) return raise_no_memory(L);
  if (status != IDN2_OK) {
    luaL_pushfail(L);
    lua_pushstring(L, idn2_strerror(status));
    return 2;
  }
  OPENSSL_strlcpy(copy, made, sizeof copy);
  idn2_free(made);
  lua_pushstring(L, copy);
  return 1;
}
