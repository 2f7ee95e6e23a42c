/*
 * Looking up a name, on a thread of its own. The system's resolver cannot be interrupted, and libuv
 * gives it only two threads, so there two names that hang would hold up every other.
 */
#include <netdb.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "posix.h"

#define LOOKUP_TYPE "microtask.io.Lookup"

/* Its thread may outlive the Lua state, so whichever of the two lets go last frees it. */
typedef struct Lookup {
  atomic_int holders;
  atomic_bool has_ended;
  int event; /* a descriptor that is readable once it has ended, or -1 */
  int status, error;
  struct addrinfo *found;
  char host[];
} Lookup;

static void release_lookup(Lookup *lookup) {
  if (atomic_fetch_sub(&lookup->holders, 1) > 1) return;
  if (lookup->found != NULL) freeaddrinfo(lookup->found);
  if (lookup->event >= 0) close(lookup->event);
  free(lookup);
}

/* A resolver that cannot open its files says that the name does not exist. */
static void ask_resolver(Lookup *lookup) {
  errno = 0;
  lookup->status = getaddrinfo(lookup->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM},
                               &lookup->found);
  if (lookup->status == EAI_SYSTEM || errno == EMFILE || errno == ENFILE) lookup->error = errno;
  atomic_store(&lookup->has_ended, true);
}

static void *run_lookup_thread(void *argument) {
  Lookup *lookup = argument;
  ask_resolver(lookup);
  eventfd_write(lookup->event, 1);
  release_lookup(lookup);
  return NULL;
}

static Lookup *check_lookup(lua_State *L) {
  Lookup *lookup = *(Lookup **)luaL_checkudata(L, 1, LOOKUP_TYPE);
  luaL_argcheck(L, lookup != NULL, 1, "it is closed");
  return lookup;
}

static int posix_new_lookup(lua_State *L) {
  size_t size = 0;
  const char *host = luaL_checklstring(L, 1, &size);
  Lookup **holder = lua_newuserdatauv(L, sizeof(Lookup *), 0);
  *holder = calloc(1, sizeof(Lookup) + size + 1);
  if (*holder == NULL) return raise_no_memory(L);
  (*holder)->holders = 1;
  (*holder)->event = -1;
  memcpy((*holder)->host, host, size);
  luaL_setmetatable(L, LOOKUP_TYPE);
  return 1;
}

static int lookup_start(lua_State *L) {
  Lookup *lookup = check_lookup(L);
  lookup->event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (lookup->event < 0) return fail_with_errno(L);
  lookup->holders++;
  errno = start_background_thread(run_lookup_thread, lookup);
  if (errno != 0) {
    lookup->holders--;
    return fail_with_errno(L);
  }
  lua_pushinteger(L, lookup->event);
  return 1;
}

static int lookup_run(lua_State *L) {
  ask_resolver(check_lookup(L));
  return 0;
}

/* [-0, +2, m] */
static int fail_to_resolve(lua_State *L, const Lookup *lookup) {
  luaL_pushfail(L);
  if (lookup->error != 0)
    lua_pushinteger(L, lookup->error);
  else if (lookup->status == EAI_NONAME || lookup->status == EAI_NODATA)
    lua_pushliteral(L, "EAI_NONAME");
  else
    lua_pushfstring(L, "%s: %s", lookup->status == EAI_AGAIN ? "EAI_AGAIN" : "EAI_FAIL",
                    gai_strerror(lookup->status));
  return 2;
}

static int lookup_read_result(lua_State *L) {
  const Lookup *lookup = check_lookup(L);
  luaL_argcheck(L, atomic_load(&lookup->has_ended), 1, "it has not ended");
  if (lookup->status != 0) return fail_to_resolve(L, lookup);
  lua_newtable(L);
  lua_Integer count = 0;
  for (const struct addrinfo *entry = lookup->found; entry != NULL; entry = entry->ai_next) {
    char text[NI_MAXHOST];
    if (getnameinfo(entry->ai_addr, entry->ai_addrlen, text, sizeof text, NULL, 0, NI_NUMERICHOST))
      continue;
    lua_pushstring(L, text);
    lua_rawseti(L, -2, ++count);
  }
  return 1;
}

static int lookup_close(lua_State *L) {
  Lookup **holder = luaL_checkudata(L, 1, LOOKUP_TYPE);
  if (*holder != NULL) release_lookup(*holder);
  *holder = NULL;
  return 0;
}

void define_lookups(lua_State *L) {
  static const luaL_Reg functions[] = {{"newLookup", posix_new_lookup}, {NULL, NULL}};
  static const luaL_Reg methods[] = {{"start", lookup_start},
                                     {"run", lookup_run},
                                     {"readResult", lookup_read_result},
                                     {"close", lookup_close},
                                     {NULL, NULL}};
  define_type(L, LOOKUP_TYPE, methods, lookup_close);
  luaL_setfuncs(L, functions, 0);
}
