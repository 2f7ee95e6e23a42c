/* What the files of the libcurl module share. */
#ifndef MICROTASK_FETCH_H
#define MICROTASK_FETCH_H

#include <curl/curl.h>
#include <lauxlib.h>
#include <lua.h>
#include <stdbool.h>

#include "../common.h"

#if LIBCURL_VERSION_NUM < 0x075700
#error "microtask-io needs libcurl 7.87 or later"
#endif

typedef struct Transfer Transfer;

/* Its user value is the Lua function that hears libcurl's callbacks. */
typedef struct Client {
  CURLM *multi;     /* NULL from a lack of memory until the next transfer, and once it is closed */
  int epoll;        /* negative once it is closed */
  bool has_openssl; /* libcurl has the TLS library whose contexts we can configure */
  Transfer *transfers; /* those that are open */
  lua_State *L;        /* while libcurl runs, the caller: slot 1 has the client */
  bool has_error;      /* the listener has raised, and its error is on top of that stack */
} Client;

struct Transfer {
  CURL *easy; /* NULL once it is closed */
  Client *client;
  Transfer *previous, *next;
  struct curl_slist *headers, *proxy_headers;
  lua_Integer id;
  char *head; /* the block of headers that is arriving */
  size_t head_size, head_capacity;
  size_t header_bytes; /* of all its blocks */
  bool has_response;
  bool may_repeat, was_sent;
  bool may_have_rivals;
  int refusal;             /* the errno for which a callback of ours has ended it, or 0 */
  const char *explanation; /* of that, if the errno's own words will not do */
  char message[CURL_ERROR_SIZE];
};

/* One callback. The listener's answer comes back in `answer`, and in `space` if there is any. */
typedef struct Notice {
  const char *event;
  lua_Integer subject, number;
  const char *bytes;
  void *pointer; /* given in the place of the bytes */
  char *space;
  size_t size;
  lua_Integer answer;
  bool can_end_transfer; /* the callback that sends it is able to */
} Notice;

/* [-0, +0, -] Gives the status of the listener's call. No error may unwind through libcurl. */
INTERNAL int client_notify(Client *client, Notice *notice);

/* [-0, +0, v] These two go around each call of libcurl. The client must be in slot 1. */
INTERNAL Client *client_enter(lua_State *L);
INTERNAL void client_leave(lua_State *L, Client *client);

/* Returns an errno unless two descriptors are free, which libcurl needs for a pair of sockets. */
INTERNAL int client_check_descriptors(const Client *client);

/* Makes the multi handle, or returns an errno. */
INTERNAL int client_open_multi(Client *client);

INTERNAL int client_new(lua_State *L);
INTERNAL void client_define(lua_State *L);

INTERNAL void transfer_set_callbacks(Transfer *transfer);
INTERNAL CURLcode transfer_on_tls_context(CURL *easy, void *context, void *transfer);

INTERNAL int transfer_start(lua_State *L);
INTERNAL void transfer_release(Transfer *transfer);
INTERNAL void transfer_define(lua_State *L);

INTERNAL int decoder_new(lua_State *L);
INTERNAL void decoder_define(lua_State *L);

INTERNAL int url_parse(lua_State *L);

#endif
