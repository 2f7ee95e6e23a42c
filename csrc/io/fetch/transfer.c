/* A transfer: one request and its response. Its user value is its client. */
#include <stdlib.h>
#include <string.h>

#include "fetch.h"

#define TRANSFER_TYPE "microtask.CurlTransfer"

/* The arguments of `client:start`, and what it makes. */
enum { START_CLIENT = 1, START_ID, START_REQUEST, START_TRANSFER };

static void set_common_options(Transfer *transfer) {
  CURL *easy = transfer->easy;
  curl_easy_setopt(easy, CURLOPT_PRIVATE, transfer);
  curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->message);
  curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
  /* Otherwise OpenSSL would ask on the terminal for the password of an encrypted key. */
  curl_easy_setopt(easy, CURLOPT_KEYPASSWD, "");
  curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
  /* A paused HTTP/2 stream goes on filling a buffer inside libcurl. */
  curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
#if LIBCURL_VERSION_NUM >= 0x075700
  /* Otherwise cancelling a transfer would block until its name lookup ends. */
  curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
#endif
}

/* [-0, +0, e] Says whether the request has that field. */
static bool set_text_option(lua_State *L, CURL *easy, const char *field, CURLoption option) {
  bool is_given = lua_getfield(L, START_REQUEST, field) == LUA_TSTRING;
  CURLcode code = is_given ? curl_easy_setopt(easy, option, lua_tostring(L, -1)) : CURLE_OK;
  if (code != CURLE_OK) luaL_error(L, "cannot set the %s: %s", field, curl_easy_strerror(code));
  lua_pop(L, 1);
  return is_given;
}

/* [-0, +0, e] */
static void set_headers(lua_State *L, Transfer *transfer) {
  luaL_argcheck(L, lua_getfield(L, START_REQUEST, "lines") == LUA_TTABLE, START_REQUEST, "lines");
  for (lua_Integer i = 1; lua_rawgeti(L, START_TRANSFER + 1, i) == LUA_TSTRING; i++) {
    struct curl_slist *longer = curl_slist_append(transfer->headers, lua_tostring(L, -1));
    if (longer == NULL) luaL_error(L, "not enough memory");
    transfer->headers = longer;
    lua_pop(L, 1);
  }
  lua_settop(L, START_TRANSFER);
  curl_easy_setopt(transfer->easy, CURLOPT_HTTPHEADER, transfer->headers);
}

/* [-0, +0, e] */
static void set_request_options(lua_State *L, CURL *easy) {
  set_text_option(L, easy, "url", CURLOPT_URL);
  set_text_option(L, easy, "method", CURLOPT_CUSTOMREQUEST);
  set_text_option(L, easy, "encodings", CURLOPT_ACCEPT_ENCODING);
  set_text_option(L, easy, "certFile", CURLOPT_SSLCERT);
  set_text_option(L, easy, "keyFile", CURLOPT_SSLKEY);
  if (set_text_option(L, easy, "proxy", CURLOPT_PROXY)) curl_easy_setopt(easy, CURLOPT_NOPROXY, "");
  if (set_text_option(L, easy, "caFile", CURLOPT_CAINFO)) {
    curl_easy_setopt(easy, CURLOPT_CAPATH, (char *)NULL);
  }
  if (lua_getfield(L, START_REQUEST, "bodySize") == LUA_TNUMBER) {
    curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)lua_tointeger(L, -1));
  }
  if (lua_getfield(L, START_REQUEST, "method") == LUA_TSTRING &&
      strcmp(lua_tostring(L, -1), "HEAD") == 0) {
    curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
  }
  lua_settop(L, START_TRANSFER);
}

int transfer_start(lua_State *L) {
  client_leave(L, client_enter(L));
  lua_Integer id = luaL_checkinteger(L, START_ID);
  luaL_checktype(L, START_REQUEST, LUA_TTABLE);
  lua_settop(L, START_REQUEST);
  Transfer *transfer = lua_newuserdatauv(L, sizeof *transfer, 1);
  Client *client = lua_touserdata(L, START_CLIENT);
  *transfer = (Transfer){.id = id, .client = client, .next = client->transfers};
  luaL_setmetatable(L, TRANSFER_TYPE);
  lua_pushvalue(L, START_CLIENT);
  lua_setiuservalue(L, START_TRANSFER, 1);
  transfer->easy = curl_easy_init();
  if (transfer->easy == NULL) return luaL_error(L, "not enough memory");
  if (transfer->next != NULL) transfer->next->previous = transfer;
  client->transfers = transfer;
  lua_getfield(L, START_REQUEST, "mayRepeat");
  transfer->may_repeat = lua_toboolean(L, -1);
  transfer_set_callbacks(transfer);
  set_common_options(transfer);
  set_request_options(L, transfer->easy);
  set_headers(L, transfer);
  CURLMcode code = curl_multi_add_handle(client_enter(L)->multi, transfer->easy);
  client_leave(L, client);
  return code == CURLM_OK ? 1 : luaL_error(L, "%s", curl_multi_strerror(code));
}

void transfer_release(Transfer *transfer) {
  if (transfer->easy == NULL) return;
  curl_multi_remove_handle(transfer->client->multi, transfer->easy);
  curl_easy_cleanup(transfer->easy);
  curl_slist_free_all(transfer->headers);
  free(transfer->head);
  transfer->easy = NULL;
  *(transfer->previous ? &transfer->previous->next : &transfer->client->transfers) = transfer->next;
  if (transfer->next != NULL) transfer->next->previous = transfer->previous;
}

static int transfer_collect(lua_State *L) {
  transfer_release(luaL_checkudata(L, 1, TRANSFER_TYPE));
  return 0;
}

/* The rest of a method that makes libcurl work, and so may cause callbacks. */
static int with_client(lua_State *L, void (*action)(Transfer *transfer)) {
  Transfer *transfer = luaL_checkudata(L, 1, TRANSFER_TYPE);
  if (transfer->easy == NULL) return 0;
  lua_getiuservalue(L, 1, 1);
  lua_insert(L, 1);
  Client *client = client_enter(L);
  action(transfer);
  client_leave(L, client);
  return 0;
}

static int transfer_close(lua_State *L) {
  return with_client(L, transfer_release);
}

static void unpause(Transfer *transfer) {
  CURLcode code = curl_easy_pause(transfer->easy, CURLPAUSE_CONT);
  if (code == CURLE_OK) return;
  client_notify(transfer->client,
                &(Notice){.event = "ended", .subject = transfer->id, .number = code});
}

static int transfer_resume(lua_State *L) {
  return with_client(L, unpause);
}

static const Transfer *check_open_transfer(lua_State *L) {
  const Transfer *transfer = luaL_checkudata(L, 1, TRANSFER_TYPE);
  luaL_argcheck(L, transfer->easy != NULL, 1, "the transfer is closed");
  return transfer;
}

/* libcurl takes a lack of descriptors for a failure of whatever needed one. */
static int transfer_explain(lua_State *L) {
  const Transfer *transfer = check_open_transfer(L);
  CURLcode code = (CURLcode)luaL_checkinteger(L, 2);
  long number = transfer->refusal;
  int unused[2];
  if (number == 0 && code == CURLE_COULDNT_CONNECT)
    curl_easy_getinfo(transfer->easy, CURLINFO_OS_ERRNO, &number);
  if (number == 0 && !transfer->was_sent && code != CURLE_PEER_FAILED_VERIFICATION)
    number = find_free_descriptors(transfer->client->epoll, unused);
  if (number != 0)
    lua_pushstring(L, transfer->refusal != 0 ? transfer->explanation : NULL);
  else
    lua_pushstring(L, *transfer->message != '\0' ? transfer->message : curl_easy_strerror(code));
  lua_pushinteger(L, number);
  return 2;
}

void transfer_define(lua_State *L) {
  static const luaL_Reg methods[] = {{"explain", transfer_explain},
                                     {"resume", transfer_resume},
                                     {"close", transfer_close},
                                     {NULL, NULL}};
  luaL_newmetatable(L, TRANSFER_TYPE);
  luaL_newlib(L, methods);
  lua_setfield(L, -2, "__index");
  lua_pushcfunction(L, transfer_collect);
  lua_setfield(L, -2, "__gc");
  lua_pop(L, 1);
}
