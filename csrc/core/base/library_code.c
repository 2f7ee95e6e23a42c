#include "library_code.h"

#include <limits.h>
#include <string.h>

#define MAX_INSTRUCTIONS_PUT_OFF 200000

/* The claims are a list of userdata. Each keeps the next one alive. */
struct Claim {
  const Claim *next;
  int first_line, last_line;
  size_t size;
  const char *source; /* follows the first claim in its chunk, since a name may be a whole bundle */
};

static bool is_same_chunk(const Claim *claim, const lua_Debug *info) {
  return claim->size == info->srclen && memcmp(claim->source, info->source, claim->size) == 0;
}

void library_claim(lua_State *L, Runtime *rt, Index function) {
  lua_Debug info;
  lua_pushvalue(L, function);
  lua_getinfo(L, ">S", &info);
  if (*info.what == 'C' || is_library_code(rt, &info)) return;
  const Claim *earlier = rt->claims;
  while (earlier != NULL && !is_same_chunk(earlier, &info)) earlier = earlier->next;
  Claim *claim = lua_newuserdatauv(L, sizeof *claim + (earlier != NULL ? 0 : info.srclen), 1);
  claim->next = rt->claims;
  claim->first_line = info.linedefined;
  claim->last_line = *info.what == 'm' ? INT_MAX : info.lastlinedefined;
  claim->size = info.srclen;
  claim->source = earlier != NULL ? earlier->source : memcpy(claim + 1, info.source, info.srclen);
  push_root(L, rt, ROOT_CLAIMS);
  lua_setiuservalue(L, -2, 1);
  set_root(L, rt, ROOT_CLAIMS);
  rt->claims = claim;
}

bool is_library_code(const Runtime *rt, const lua_Debug *info) {
  for (const Claim *claim = rt->claims; claim != NULL; claim = claim->next) {
    if (info->linedefined >= claim->first_line && info->lastlinedefined <= claim->last_line &&
        is_same_chunk(claim, info)) {
      return true;
    }
  }
  return false;
}

bool is_users_function(lua_State *L, const Runtime *rt, Index value, lua_Debug *info) {
  if (!lua_isfunction(L, value) || lua_iscfunction(L, value)) return false;
  lua_pushvalue(L, value);
  return lua_getinfo(L, ">S", info) && !is_library_code(rt, info);
}

bool library_puts_off_stop(lua_State *L, const Runtime *rt, lua_Debug *frame, int *put_off) {
  if (*put_off == MAX_INSTRUCTIONS_PUT_OFF) return false;
  if (!lua_getinfo(L, "S", frame) || !is_library_code(rt, frame)) return false;
  ++*put_off;
  return true;
}
