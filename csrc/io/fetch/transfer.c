/* A transfer: one request and its response. Its user value is its client. */
#include <string.h>

#include "fetch.h"

#define TRANSFER_TYPE "microtask.CurlTransfer"
#define MAX_HEADER_BYTES ((size_t)256 * 1024)

/* The arguments of `client:start`, and what it makes. */
enum { START_CLIENT = 1, START_ID, START_REQUEST, START_TRANSFER };

/* An empty line ends a block of headers, which is the response's unless its status is 1xx. */
static size_t on_header(const char *line, size_t unit, size_t size, void *data) {
  (void)unit;
  Transfer *transfer = data;
  transfer->header_bytes += size;
  if (transfer->header_bytes > MAX_HEADER_BYTES) return 0;
  if (transfer->has_response || (*line != '\r' && *line != '\n')) return size;
  long status = 0;
  curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
  if (status < 200) return size;
  transfer->has_response = true;
  Notice notice = {.event = "response", .subject = transfer->id, .number = status};
  return client_notify(transfer->client, &notice) ? size : 0;
}

static size_t on_body(const char *bytes, size_t unit, size_t size, void *data) {
  (void)unit;
  const Transfer *transfer = data;
  Notice notice = {.event = "received", .subject = transfer->id, .bytes = bytes, .size = size};
  if (size == 0 || !client_notify(transfer->client, &notice)) return 0;
  return notice.answer < 0 ? CURL_WRITEFUNC_PAUSE : size;
}

static size_t on_upload(char *space, size_t unit, size_t count, void *data) {
  const Transfer *transfer = data;
  Notice notice = {.event = "send", .subject = transfer->id, .size = unit * count};
  notice.space = space;
  notice.number = (lua_Integer)notice.size;
  if (!client_notify(transfer->client, &notice)) return CURL_READFUNC_ABORT;
  return notice.answer < 0 ? CURL_READFUNC_PAUSE : (size_t)notice.answer;
}

/* A kept connection may turn out to be dead, and then the request is sent again on a new one. */
static int on_rewind(void *data, curl_off_t offset, int origin) {
  const Transfer *transfer = data;
  Notice notice = {.event = "rewind", .subject = transfer->id};
  bool is_rewound = offset == 0 && origin == SEEK_SET && client_notify(transfer->client, &notice) &&
                    notice.answer == 0;
  return is_rewound ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_CANTSEEK;
}

static void set_common_options(Transfer *transfer) {
  CURL *easy = transfer->easy;
  curl_easy_setopt(easy, CURLOPT_PRIVATE, transfer);
  curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->message);
  curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
  curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
  curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
  curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
  curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_upload);
  curl_easy_setopt(easy, CURLOPT_READDATA, transfer);
  curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, on_rewind);
  curl_easy_setopt(easy, CURLOPT_SEEKDATA, transfer);
  curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "");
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
  set_text_option(L, easy, "proxy", CURLOPT_PROXY);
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

static int transfer_headers(lua_State *L) {
  CURL *easy = check_open_transfer(L)->easy;
  struct curl_header *header = NULL;
  lua_newtable(L);
  for (lua_Integer count = 0; (header = curl_easy_nextheader(easy, CURLH_HEADER, -1, header));) {
    lua_pushstring(L, header->name);
    lua_rawseti(L, -2, ++count);
    lua_pushstring(L, header->value);
    lua_rawseti(L, -2, ++count);
  }
  return 1;
}

static int transfer_explain(lua_State *L) {
  const Transfer *transfer = check_open_transfer(L);
  const char *general = curl_easy_strerror((CURLcode)luaL_checkinteger(L, 2));
  long os_errno = 0;
  curl_easy_getinfo(transfer->easy, CURLINFO_OS_ERRNO, &os_errno);
  if (transfer->header_bytes > MAX_HEADER_BYTES)
    lua_pushfstring(L, "more than %d bytes of headers", (int)MAX_HEADER_BYTES);
  else
    lua_pushstring(L, *transfer->message != '\0' ? transfer->message : general);
  lua_pushinteger(L, os_errno);
  return 2;
}

void transfer_define(lua_State *L) {
  static const luaL_Reg methods[] = {{"headers", transfer_headers},
                                     {"explain", transfer_explain},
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
