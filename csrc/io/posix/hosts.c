/*
 * Entries of the hosts database, for LuaSocket's `toip` and `tohostname`. Its own call
 * `gethostbyname` and `gethostbyaddr`, whose result is one buffer for all the threads of a process.
 */
#include <arpa/inet.h>
#include <netdb.h>
#include <string.h>

#include "posix.h"

#define FIRST_ENTRY_SIZE 1024

/* [-0, +1, m] Pushes the memory that the entry points into. Gives NULL, or else the problem. */
static const char *find_host_entry(lua_State *L, const char *host, struct hostent *entry) {
  struct in_addr address;
  bool is_address = inet_aton(host, &address);
  for (size_t size = FIRST_ENTRY_SIZE;; size *= 2, lua_pop(L, 1)) {
    char *memory = lua_newuserdatauv(L, size, 0);
    struct hostent *found = NULL;
    int problem = 0;
    int failure = is_address ? gethostbyaddr_r(&address, sizeof address, AF_INET, entry, memory,
                                               size, &found, &problem)
                             : gethostbyname_r(host, entry, memory, size, &found, &problem);
    if (found != NULL) return NULL;
    if (failure == ERANGE) continue;
    if (problem == HOST_NOT_FOUND) return "host not found";
    return problem > 0 ? hstrerror(problem) : strerror(failure);
  }
}

/* [-0, +1, m] */
static void push_host_addresses(lua_State *L, const struct hostent *entry) {
  lua_newtable(L);
  for (int i = 0; entry->h_addr_list[i] != NULL; i++) {
    char text[INET6_ADDRSTRLEN];
    lua_pushstring(L, inet_ntop(entry->h_addrtype, entry->h_addr_list[i], text, sizeof text));
    lua_rawseti(L, -2, i + 1);
  }
}

/* [-0, +1, m] */
static void push_host_aliases(lua_State *L, const struct hostent *entry) {
  lua_newtable(L);
  for (int i = 0; entry->h_aliases != NULL && entry->h_aliases[i] != NULL; i++) {
    lua_pushstring(L, entry->h_aliases[i]);
    lua_rawseti(L, -2, i + 1);
  }
}

/* Gives the first address or the name, and then the whole entry. */
static int give_host_entry(lua_State *L, bool gives_address) {
  struct hostent entry;
  const char *problem = find_host_entry(L, luaL_checkstring(L, 1), &entry);
  if (problem != NULL) {
    luaL_pushfail(L);
    lua_pushstring(L, problem);
    return 2;
  }
  push_host_addresses(L, &entry);
  int addresses = lua_gettop(L);
  if (gives_address)
    lua_rawgeti(L, addresses, 1);
  else
    lua_pushstring(L, entry.h_name);
  lua_createtable(L, 0, 3);
  lua_pushstring(L, entry.h_name);
  lua_setfield(L, -2, "name");
  lua_pushvalue(L, addresses);
  lua_setfield(L, -2, "ip");
  push_host_aliases(L, &entry);
  lua_setfield(L, -2, "alias");
  return 2;
}

static int posix_find_host_address(lua_State *L) {
  return give_host_entry(L, true);
}

static int posix_find_host_name(lua_State *L) {
  return give_host_entry(L, false);
}

void define_hosts(lua_State *L) {
  static const luaL_Reg functions[] = {{"findHostAddress", posix_find_host_address},
                                       {"findHostName", posix_find_host_name},
                                       {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
}
