/*
 * A client: one multi handle, with its connections, and the way from its callbacks into Lua.
 *
 * Its sockets are gathered behind one epoll descriptor, and luv watches that. Given a socket
 * itself, luv would print to stderr whenever a connection is refused or reset.
 */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "fetch.h"

#define CLIENT_TYPE "microtask.CurlClient"
#define MAX_EVENTS 128

static int call_listener(lua_State *L) {
  Notice *notice = lua_touserdata(L, 2);
  lua_getiuservalue(L, 1, 1);
  lua_pushstring(L, notice->event);
  lua_pushinteger(L, notice->subject);
  lua_pushinteger(L, notice->number);
  if (notice->pointer != NULL)
    lua_pushlightuserdata(L, notice->pointer);
  else
    lua_pushlstring(L, notice->bytes, notice->bytes != NULL ? notice->size : 0);
  lua_call(L, 4, 1);
  notice->answer = lua_toboolean(L, -1) ? 0 : -1;
  if (notice->space != NULL && lua_type(L, -1) == LUA_TSTRING) {
    size_t size = 0;
    const char *bytes = lua_tolstring(L, -1, &size);
    if (size > notice->size) return luaL_error(L, "more bytes than libcurl asked for");
    memcpy(notice->space, bytes, size);
    notice->answer = (lua_Integer)size;
  }
  return 0;
}

/* A lack of memory in a transfer's callback is that transfer's failure, and not the client's. */
int client_notify(Client *client, Notice *notice) {
  lua_State *L = client->L;
  if (L == NULL) return LUA_ERRRUN;
  lua_pushcfunction(L, call_listener);
  lua_pushvalue(L, 1);
  lua_pushlightuserdata(L, notice);
  int status = lua_pcall(L, 2, 0, 0);
  if (status == LUA_OK) return status;
  bool ends_transfer = status == LUA_ERRMEM && notice->can_end_transfer;
  if (client->has_error || ends_transfer) lua_pop(L, 1);
  client->has_error = client->has_error || !ends_transfer;
  return status;
}

Client *client_enter(lua_State *L) {
  Client *client = luaL_checkudata(L, 1, CLIENT_TYPE);
  if (client->epoll < 0) luaL_error(L, "the client is closed");
  if (client->L != NULL) luaL_error(L, "libcurl cannot be called from its own callback");
  client->L = L;
  return client;
}

void client_leave(lua_State *L, Client *client) {
  bool has_error = client->has_error;
  client->L = NULL;
  client->has_error = false;
  if (has_error) lua_error(L);
}

static int on_socket(CURL *easy, curl_socket_t socket, int what, void *data, void *is_known) {
  (void)easy;
  Client *client = data;
  struct epoll_event event = {.data.fd = socket};
  if (what == CURL_POLL_REMOVE) {
    epoll_ctl(client->epoll, EPOLL_CTL_DEL, socket, &event);
    return 0;
  }
  event.events = (what & CURL_POLL_IN ? EPOLLIN : 0) | (what & CURL_POLL_OUT ? EPOLLOUT : 0);
  curl_multi_assign(client->multi, socket, client);
  return epoll_ctl(client->epoll, is_known ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, socket, &event);
}

static int on_timer(CURLM *multi, long ms, void *client) {
  (void)multi;
  client_notify(client, &(Notice){.event = "timer", .number = ms});
  return 0;
}

static void report_ended(Client *client, bool lacked_memory) {
  int left = 0;
  for (const CURLMsg *message; (message = curl_multi_info_read(client->multi, &left)) != NULL;) {
    char *data = NULL;
    curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &data);
    Transfer *transfer = (void *)data;
    Notice notice = {.event = "ended", .subject = transfer->id, .number = message->data.result};
    if (lacked_memory && notice.number != CURLE_OK) transfer->refusal = ENOMEM;
    client_notify(client, &notice);
  }
}

static int select_flags(uint32_t events) {
  return (events & (EPOLLIN | EPOLLHUP) ? CURL_CSELECT_IN : 0) |
         (events & EPOLLOUT ? CURL_CSELECT_OUT : 0) | (events & EPOLLERR ? CURL_CSELECT_ERR : 0);
}

static void close_multi(Client *client) {
  while (client->transfers != NULL) transfer_release(client->transfers);
  curl_multi_cleanup(client->multi);
  client->multi = NULL;
}

/* A multi handle that had no memory to note a socket crashes when it meets that number again. */
static void abandon_multi(Client *client) {
  for (Transfer *transfer = client->transfers; transfer != NULL; transfer = transfer->next) {
    transfer->refusal = ENOMEM;
    Notice notice = {.event = "ended", .subject = transfer->id, .number = CURLE_OUT_OF_MEMORY};
    client_notify(client, &notice);
  }
  close_multi(client);
}

static void act_on(Client *client, curl_socket_t socket, int flags) {
  int running = 0;
  if (client->multi == NULL) return;
  errno = 0;
  CURLMcode code = curl_multi_socket_action(client->multi, socket, flags, &running);
  /* libcurl often blames the URL or the peer for a lack of memory, but `malloc` has set errno. */
  report_ended(client, errno == ENOMEM);
  if (code == CURLM_OUT_OF_MEMORY) abandon_multi(client);
}

static int client_act(lua_State *L) {
  struct epoll_event ready[MAX_EVENTS];
  Client *client = client_enter(L);
  int count = epoll_wait(client->epoll, ready, MAX_EVENTS, 0);
  for (int i = 0; i < count; i++) act_on(client, ready[i].data.fd, select_flags(ready[i].events));
  act_on(client, CURL_SOCKET_TIMEOUT, 0);
  client_leave(L, client);
  return 0;
}

/* The listener hears nothing of this, since it may be the state that is closing. */
static int client_close(lua_State *L) {
  Client *client = luaL_checkudata(L, 1, CLIENT_TYPE);
  if (client->epoll < 0 || client->L != NULL) return 0;
  close_multi(client);
  close(client->epoll);
  client->epoll = -1;
  return 0;
}

int client_check_descriptors(const Client *client) {
  int found[2];
  for (int i = 0; i < 2; i++) found[i] = fcntl(client->epoll, F_DUPFD_CLOEXEC, 0);
  int problem = found[1] < 0 ? errno : 0;
  for (int i = 0; i < 2 && found[i] >= 0; i++) close(found[i]);
  return problem;
}

int client_open_multi(Client *client) {
  int problem = client_check_descriptors(client);
  client->multi = problem == 0 ? curl_multi_init() : NULL;
  if (client->multi == NULL) return problem != 0 ? problem : ENOMEM;
  curl_multi_setopt(client->multi, CURLMOPT_SOCKETFUNCTION, on_socket);
  curl_multi_setopt(client->multi, CURLMOPT_SOCKETDATA, client);
  curl_multi_setopt(client->multi, CURLMOPT_TIMERFUNCTION, on_timer);
  curl_multi_setopt(client->multi, CURLMOPT_TIMERDATA, client);
  /* The default follows the number of transfers, and so drops connections between bursts. */
  curl_multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, 256L);
#if LIBCURL_VERSION_NUM >= 0x081400
  /* Otherwise closing would wait for look-ups that hang, and twenty would hold up all others. */
  curl_multi_setopt(client->multi, CURLMOPT_QUICK_EXIT, 1L);
  curl_multi_setopt(client->multi, CURLMOPT_RESOLVE_THREADS_MAX, 1024L);
#endif
  return 0;
}

static bool has_openssl_3(void) {
  static const char NAME[] = "OpenSSL/";
  const char *library = curl_version_info(CURLVERSION_NOW)->ssl_version;
  return library != NULL && strncmp(library, NAME, strlen(NAME)) == 0 &&
         library[strlen(NAME)] >= '3';
}

int client_new(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  Client *client = lua_newuserdatauv(L, sizeof *client, 1);
  *client = (Client){.epoll = -1, .has_openssl = has_openssl_3()};
  luaL_setmetatable(L, CLIENT_TYPE);
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  client->epoll = epoll_create1(EPOLL_CLOEXEC);
  if (client->epoll < 0) return luaL_fileresult(L, false, NULL);
  int problem = client_open_multi(client);
  if (problem != 0) {
    close(client->epoll);
    client->epoll = -1;
    errno = problem;
    return luaL_fileresult(L, false, NULL);
  }
  lua_pushinteger(L, client->epoll);
  return 2;
}

void client_define(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"act", client_act}, {"start", transfer_start}, {"close", client_close}, {NULL, NULL}};
  define_type(L, CLIENT_TYPE, methods, client_close);
}
