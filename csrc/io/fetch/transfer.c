/* A transfer: one request and its response. Its user value is its client. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "fetch.h"

#define TRANSFER_TYPE "microtask.CurlTransfer"

/* The arguments of `client:start`, and what it makes. */
enum { START_CLIENT = 1, START_ID, START_REQUEST, START_TRANSFER };

/* [-0, +0, e] libcurl copies the text, and would go on without the option if it could not. */
static void set_text(lua_State *L, CURL *easy, CURLoption option, const char *name,
                     const char *text) {
  CURLcode code = curl_easy_setopt(easy, option, text);
  if (code == CURLE_OUT_OF_MEMORY) raise_no_memory(L);
  if (code != CURLE_OK) luaL_error(L, "cannot set the %s: %s", name, curl_easy_strerror(code));
}

static void set_common_options(Transfer *transfer) {
  CURL *easy = transfer->easy;
  curl_easy_setopt(easy, CURLOPT_PRIVATE, transfer);
  curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->message);
  curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http");
  curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
  /* libcurl 7.88 counts whole seconds, so this ends a connection that has been idle for four. */
  curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, 3L);
  /* A paused HTTP/2 stream goes on filling a buffer inside libcurl. */
  curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
  /* Otherwise cancelling a transfer would block until its name lookup ends. */
  curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
}

/*
 * [-0, +0, e] The listener puts its own rules into each context of OpenSSL's, so libcurl loads no
 * authorities, and checks only a proxy's name. A session that was resumed would not be judged at
 * all.
 */
static void allow_https(lua_State *L, Transfer *transfer) {
  CURL *easy = transfer->easy;
  curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, transfer_on_tls_context);
  curl_easy_setopt(easy, CURLOPT_SSL_CTX_DATA, transfer);
  curl_easy_setopt(easy, CURLOPT_CAINFO, (char *)NULL);
  curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, 0L);
  curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO, (char *)NULL);
  set_text(L, easy, CURLOPT_PROXY_CAPATH, "proxy", "/dev/null");
  /* This changes nothing from TLS 1.1 on. It is the mark by which a proxy's context is known. */
  curl_easy_setopt(easy, CURLOPT_PROXY_SSL_OPTIONS, (long)CURLSSLOPT_ALLOW_BEAST);
  curl_easy_setopt(easy, CURLOPT_SSL_SESSIONID_CACHE, 0L);
}

/* [-0, +0, e] Says whether the request has that field. */
static bool set_text_option(lua_State *L, CURL *easy, const char *field, CURLoption option) {
  bool is_given = lua_getfield(L, START_REQUEST, field) == LUA_TSTRING;
  if (is_given) set_text(L, easy, option, field, lua_tostring(L, -1));
  lua_pop(L, 1);
  return is_given;
}

/* [-0, +0, e] */
static void set_lines(lua_State *L, const char *field, struct curl_slist **list) {
  int lines = START_TRANSFER + 1;
  if (lua_getfield(L, START_REQUEST, field) == LUA_TTABLE) {
    for (lua_Integer i = 1; lua_rawgeti(L, lines, i) == LUA_TSTRING; i++) {
      struct curl_slist *longer = curl_slist_append(*list, lua_tostring(L, -1));
      if (longer == NULL) raise_no_memory(L);
      *list = longer;
      lua_pop(L, 1);
    }
  }
  lua_settop(L, START_TRANSFER);
}

/* [-0, +0, e] */
static void set_headers(lua_State *L, Transfer *transfer) {
  set_lines(L, "lines", &transfer->headers);
  set_lines(L, "proxyLines", &transfer->proxy_headers);
  curl_easy_setopt(transfer->easy, CURLOPT_HTTPHEADER, transfer->headers);
  curl_easy_setopt(transfer->easy, CURLOPT_PROXYHEADER, transfer->proxy_headers);
}

/* [-0, +0, e] */
static void set_request_options(lua_State *L, CURL *easy) {
  set_text_option(L, easy, "url", CURLOPT_URL);
  set_text_option(L, easy, "method", CURLOPT_CUSTOMREQUEST);
  if (set_text_option(L, easy, "proxy", CURLOPT_PROXY))
    set_text(L, easy, CURLOPT_NOPROXY, "proxy", "");
  /* libcurl reuses a secure connection only for the same path, and never needs to look in it. */
  set_text_option(L, easy, "pool", CURLOPT_CAPATH);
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
  int problem = client->multi == NULL ? client_open_multi(client) : 0;
  if (problem == ENOMEM) return raise_no_memory(L);
  if (problem != 0) return luaL_error(L, "%s", strerror(problem));
  *transfer = (Transfer){.id = id, .client = client, .next = client->transfers};
  luaL_setmetatable(L, TRANSFER_TYPE);
  lua_pushvalue(L, START_CLIENT);
  lua_setiuservalue(L, START_TRANSFER, 1);
  transfer->easy = curl_easy_init();
  if (transfer->easy == NULL) return raise_no_memory(L);
  if (transfer->next != NULL) transfer->next->previous = transfer;
  client->transfers = transfer;
  lua_getfield(L, START_REQUEST, "mayRepeat");
  transfer->may_repeat = lua_toboolean(L, -1);
  lua_getfield(L, START_REQUEST, "isRival");
  transfer->may_have_rivals = lua_toboolean(L, -1);
  transfer_set_callbacks(transfer);
  set_common_options(transfer);
  if (client->has_openssl) allow_https(L, transfer);
  set_request_options(L, transfer->easy);
  set_headers(L, transfer);
  CURLMcode code = curl_multi_add_handle(client_enter(L)->multi, transfer->easy);
  client_leave(L, client);
  if (code == CURLM_OUT_OF_MEMORY) return raise_no_memory(L);
  return code == CURLM_OK ? 1 : luaL_error(L, "%s", curl_multi_strerror(code));
}

void transfer_release(Transfer *transfer) {
  if (transfer->easy == NULL) return;
  curl_multi_remove_handle(transfer->client->multi, transfer->easy);
  curl_easy_cleanup(transfer->easy);
  curl_slist_free_all(transfer->headers);
  curl_slist_free_all(transfer->proxy_headers);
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

/* libcurl has no call for this, but it runs a transfer whose pause has ended. */
static void run_soon(Transfer *transfer) {
  if (transfer->was_sent) return;
  curl_easy_pause(transfer->easy, CURLPAUSE_ALL);
  curl_easy_pause(transfer->easy, CURLPAUSE_CONT);
}

static int transfer_wake(lua_State *L) {
  return with_client(L, run_soon);
}

static const Transfer *check_open_transfer(lua_State *L) {
  const Transfer *transfer = luaL_checkudata(L, 1, TRANSFER_TYPE);
  luaL_argcheck(L, transfer->easy != NULL, 1, "the transfer is closed");
  return transfer;
}

static int find_socks_errno(CURL *easy) {
  long code = 0;
  curl_easy_getinfo(easy, CURLINFO_PROXY_ERROR, &code);
  switch (code) {
  case CURLPX_NO_AUTH:
  case CURLPX_USER_REJECTED:
  case CURLPX_REPLY_NOT_ALLOWED: return EACCES;
  case CURLPX_REQUEST_FAILED:
  case CURLPX_REPLY_GENERAL_SERVER_FAILURE:
  case CURLPX_REPLY_CONNECTION_REFUSED: return ECONNREFUSED;
  case CURLPX_REPLY_HOST_UNREACHABLE: return EHOSTUNREACH;
  case CURLPX_REPLY_NETWORK_UNREACHABLE: return ENETUNREACH;
  default: return 0;
  }
}

/* libcurl takes a lack of descriptors for a failure of whatever needed one. */
static long find_errno(const Transfer *transfer, CURLcode code) {
  long number = code == CURLE_PROXY ? find_socks_errno(transfer->easy) : 0;
  if (code == CURLE_COULDNT_CONNECT) curl_easy_getinfo(transfer->easy, CURLINFO_OS_ERRNO, &number);
  if (number == 0 && !transfer->was_sent && code != CURLE_PEER_FAILED_VERIFICATION)
    number = client_check_descriptors(transfer->client);
  return number;
}

/* [-0, +2, m] Before version 8.6, libcurl calls a line that is past its limit a lack of memory. */
static void push_cause(lua_State *L, const Transfer *transfer, CURLcode code) {
  const char *words = *transfer->message != '\0' ? transfer->message : curl_easy_strerror(code);
  long number = transfer->refusal;
  if (number != 0) {
    words = number == ENOMEM ? NULL : transfer->explanation;
  } else if (code == CURLE_OUT_OF_MEMORY && transfer->was_sent && !transfer->has_response) {
    words = "a line of the response's headers is too long";
    number = EPROTO;
  } else if (code == CURLE_UNSUPPORTED_PROTOCOL && !transfer->was_sent) {
    words = "https needs a libcurl that is built with OpenSSL 3";
    number = EPROTONOSUPPORT;
  } else {
    number = find_errno(transfer, code);
    if (number != 0 && code != CURLE_PROXY) words = NULL;
  }
  lua_pushstring(L, words);
  lua_pushinteger(L, number);
}

static int transfer_explain(lua_State *L) {
  const Transfer *transfer = check_open_transfer(L);
  long proxy_status = 0;
  curl_easy_getinfo(transfer->easy, CURLINFO_HTTP_CONNECTCODE, &proxy_status);
  push_cause(L, transfer, (CURLcode)luaL_checkinteger(L, 2));
  lua_pushinteger(L, proxy_status);
  return 3;
}

void transfer_define(lua_State *L) {
  static const luaL_Reg methods[] = {{"explain", transfer_explain},
                                     {"resume", transfer_resume},
                                     {"wake", transfer_wake},
                                     {"close", transfer_close},
                                     {NULL, NULL}};
  define_type(L, TRANSFER_TYPE, methods, transfer_collect);
}
