/* What libcurl calls during a transfer. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "fetch.h"

#define MAX_HEADER_BYTES ((size_t)256 * 1024)
#define SWITCHING_PROTOCOLS 101

/* Returns 0, with which a callback that takes bytes ends the transfer. */
static size_t refuse(Transfer *transfer, int number, const char *explanation) {
  transfer->refusal = number;
  transfer->explanation = explanation;
  return 0;
}

/* Returns false if the listener has raised, and the transfer must end. */
static bool notify(Transfer *transfer, Notice *notice) {
  notice->subject = transfer->id;
  notice->can_end_transfer = true;
  int status = client_notify(transfer->client, notice);
  if (status == LUA_ERRMEM) refuse(transfer, ENOMEM, NULL);
  return status == LUA_OK;
}

static bool is_allowed(Transfer *transfer, Notice *notice) {
  return notify(transfer, notice) && notice->answer == 0;
}

static bool add_to_head(Transfer *transfer, const char *line, size_t size) {
  if (transfer->head_size + size > transfer->head_capacity) {
    size_t capacity = 2 * (transfer->head_size + size) + 512;
    char *longer = realloc(transfer->head, capacity);
    if (longer == NULL) return false;
    transfer->head = longer;
    transfer->head_capacity = capacity;
  }
  memcpy(transfer->head + transfer->head_size, line, size);
  transfer->head_size += size;
  return true;
}

/*
 * An empty line ends a block of headers, which is the response's unless its status is 1xx. They are
 * gathered here because libcurl's own list of them takes quadratic time to go through.
 */
static size_t on_header(const char *line, size_t unit, size_t size, void *data) {
  (void)unit;
  Transfer *transfer = data;
  transfer->header_bytes += size;
  if (transfer->header_bytes > MAX_HEADER_BYTES)
    return refuse(transfer, EPROTO, "more than 262144 bytes of headers");
  if (transfer->has_response) return size;
  if (!add_to_head(transfer, line, size)) return refuse(transfer, ENOMEM, NULL);
  if (*line != '\r' && *line != '\n') return size;
  long status = 0;
  curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
  if (status == SWITCHING_PROTOCOLS)
    return refuse(transfer, EPROTO, "the server has switched protocols (101)");
  Notice notice = {
      .event = "response", .number = status, .bytes = transfer->head, .size = transfer->head_size};
  transfer->head_size = 0;
  transfer->has_response = status >= 200;
  return !transfer->has_response || is_allowed(transfer, &notice) ? size : 0;
}

static size_t on_body(const char *bytes, size_t unit, size_t size, void *data) {
  (void)unit;
  Notice notice = {.event = "received", .bytes = bytes, .size = size};
  if (size == 0 || !notify(data, &notice)) return 0;
  return notice.answer < 0 ? CURL_WRITEFUNC_PAUSE : size;
}

static size_t on_upload(char *space, size_t unit, size_t count, void *data) {
  Notice notice = {.event = "send", .size = unit * count};
  notice.space = space;
  notice.number = (lua_Integer)notice.size;
  if (!notify(data, &notice)) return CURL_READFUNC_ABORT;
  return notice.answer < 0 ? CURL_READFUNC_PAUSE : (size_t)notice.answer;
}

/*
 * When a kept connection closes without a reply, libcurl sends the request again on another. But
 * the server may have acted on it already.
 */
static bool refuses_to_repeat(Transfer *transfer) {
  if (!transfer->was_sent || transfer->may_repeat) return false;
  refuse(transfer, ECONNRESET,
         "the connection closed without a reply, and the server may have acted");
  return true;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl's type for it has no const. */
static int on_request(void *data, char *peer, char *local, int peer_port, int local_port) {
  (void)peer, (void)local, (void)peer_port, (void)local_port;
  Transfer *transfer = data;
  if (refuses_to_repeat(transfer)) return CURL_PREREQFUNC_ABORT;
  if (transfer->may_have_rivals && !is_allowed(transfer, &(Notice){.event = "connected"}))
    return CURL_PREREQFUNC_ABORT;
  transfer->was_sent = true;
  transfer->refusal = 0;
  return CURL_PREREQFUNC_OK;
}

/* Only a request with a body is rewound, and such a one is never repeated. */
static int on_rewind(void *transfer, curl_off_t offset, int origin) {
  (void)offset, (void)origin;
  refuses_to_repeat(transfer);
  return CURL_SEEKFUNC_FAIL;
}

/* libcurl's own sockets would stay open in the children of `os.execute` and `io.popen`. */
static curl_socket_t on_open_socket(void *data, curlsocktype purpose,
                                    const struct curl_sockaddr *address) {
  (void)purpose;
  Transfer *transfer = data;
  Notice notice = {
      .event = "connecting", .bytes = (const char *)&address->addr, .size = address->addrlen};
  if (refuses_to_repeat(transfer) || !is_allowed(transfer, &notice)) return CURL_SOCKET_BAD;
  transfer->may_have_rivals = true;
  int made = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
  if (made < 0 && errno != EAFNOSUPPORT) refuse(transfer, errno, NULL);
  return made < 0 ? CURL_SOCKET_BAD : made;
}

CURLcode transfer_on_tls_context(CURL *easy, void *context, void *transfer) {
  (void)easy;
  Notice notice = {.event = "secure", .pointer = context};
  return is_allowed(transfer, &notice) ? CURLE_OK : CURLE_ABORTED_BY_CALLBACK;
}

void transfer_set_callbacks(Transfer *transfer) {
  CURL *easy = transfer->easy;
  curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
  curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
  curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
  curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
  curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_upload);
  curl_easy_setopt(easy, CURLOPT_READDATA, transfer);
  curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, on_request);
  curl_easy_setopt(easy, CURLOPT_PREREQDATA, transfer);
  curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, on_rewind);
  curl_easy_setopt(easy, CURLOPT_SEEKDATA, transfer);
  curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, on_open_socket);
  curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, transfer);
}
