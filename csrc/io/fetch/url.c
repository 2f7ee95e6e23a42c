/* `parseUrl`. */
#include <errno.h>

#include "fetch.h"

/* What libcurl has allocated. It is freed outside the protected call that copies it. */
typedef struct Parsed {
  CURLU *url;
  char *part;
} Parsed;

/* [-0, +0, m] */
static void set_part(lua_State *L, Parsed *parsed, const char *field, CURLUPart part) {
  unsigned flags = part == CURLUPART_PORT ? CURLU_DEFAULT_PORT : 0;
  CURLUcode code = curl_url_get(parsed->url, part, &parsed->part, flags);
  if (code == CURLUE_OUT_OF_MEMORY) raise_no_memory(L);
  if (code != CURLUE_OK) return;
  lua_pushstring(L, parsed->part);
  curl_free(parsed->part);
  parsed->part = NULL;
  lua_setfield(L, -2, field);
}

static int copy_parts(lua_State *L) {
  Parsed *parsed = lua_touserdata(L, 1);
  lua_createtable(L, 0, 5);
  curl_url_set(parsed->url, CURLUPART_FRAGMENT, NULL, 0);
  set_part(L, parsed, "full", CURLUPART_URL);
  set_part(L, parsed, "scheme", CURLUPART_SCHEME);
  set_part(L, parsed, "host", CURLUPART_HOST);
  set_part(L, parsed, "port", CURLUPART_PORT);
  curl_url_set(parsed->url, CURLUPART_USER, NULL, 0);
  curl_url_set(parsed->url, CURLUPART_PASSWORD, NULL, 0);
  set_part(L, parsed, "shown", CURLUPART_URL);
  return 1;
}

int url_parse(lua_State *L) {
  const char *text = luaL_checkstring(L, 1);
  const char *base = luaL_optstring(L, 2, NULL);
  const char *host = luaL_optstring(L, 3, NULL);
  errno = 0;
  Parsed parsed = {curl_url(), NULL};
  CURLUcode code = parsed.url == NULL ? CURLUE_OUT_OF_MEMORY : CURLUE_OK;
  if (code == CURLUE_OK && base != NULL) code = curl_url_set(parsed.url, CURLUPART_URL, base, 0);
  if (code == CURLUE_OK) {
    code = curl_url_set(parsed.url, CURLUPART_URL, text, CURLU_NON_SUPPORT_SCHEME);
  }
  if (code == CURLUE_OK && host != NULL) code = curl_url_set(parsed.url, CURLUPART_HOST, host, 0);
  /* libcurl may blame the part of the URL that it had no memory for. */
  if (code != CURLUE_OK && errno == ENOMEM) code = CURLUE_OUT_OF_MEMORY;
  lua_pushcfunction(L, copy_parts);
  lua_pushlightuserdata(L, &parsed);
  int status = code == CURLUE_OK ? lua_pcall(L, 1, 1, 0) : LUA_OK;
  curl_free(parsed.part);
  curl_url_cleanup(parsed.url);
  if (code == CURLUE_OK) return status == LUA_OK ? 1 : lua_error(L);
  if (code == CURLUE_OUT_OF_MEMORY) return raise_no_memory(L);
  luaL_pushfail(L);
  lua_pushstring(L, curl_url_strerror(code));
  return 2;
}
