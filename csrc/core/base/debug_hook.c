#include "debug_hook.h"

#include <string.h>

#include "ledger.h"

/* Each level costs a walk from the top of the stack. */
#define MAX_LEVELS_IN_HOOK 32

/* Setting a hook starts its count anew, so beside the sampler a longer one might never end. */
#define MAX_COUNT_BESIDE_SAMPLER 1000

/* The registry's table in which Lua's debug library keeps each thread's Lua hook function. */
#define LUA_HOOKS_KEY "_HOOKKEY"

/*
 * Lua drops a count event that falls inside a debugger's Lua function, and in a tight loop every
 * one may. So for our own requests, a debugger's line event counts as an instruction too.
 */
static bool is_due(Runtime *rt, int user, lua_State *L, const lua_Debug *frame) {
  HookRequest *request = &rt->hooks[user];
  int event = frame->event == LUA_HOOKTAILCALL ? LUA_HOOKCALL : frame->event;
  bool is_line_of_ours = event == LUA_HOOKLINE && user > HOOK_SHARED;
  if (event != LUA_HOOKCOUNT && !is_line_of_ours) return request->mask & (1 << event);
  if (!(request->mask & LUA_MASKCOUNT)) return false;
  request->elapsed += is_line_of_ours ? 1 : lua_gethookcount(L);
  if (request->elapsed < request->count) return false;
  request->elapsed = 0;
  return true;
}

/* A debugger may stay in its hook for minutes. */
static void call_other_hook(lua_State *L, Runtime *rt, int user, lua_Debug *frame) {
  double start = clock_outside_hooks(rt);
  const lua_State *outer = rt->in_other_hook;
  rt->in_other_hook = L;
  rt->hooks[user].callback(L, frame);
  rt->in_other_hook = outer;
  rt->ms_in_other_hooks = system_clock() - start;
}

bool hook_has_paused(const Runtime *rt, lua_State *thread) {
  lua_Debug frame;
  for (int level = 0; thread == rt->in_other_hook && lua_getstack(thread, level, &frame); level++) {
    lua_getinfo(thread, "n", &frame);
    if (strcmp(frame.namewhat, "hook") == 0) return true;
    if (level == MAX_LEVELS_IN_HOOK) break;
  }
  return false;
}

/* Ours may raise an error, so the displaced hook goes first. */
static void serve(lua_State *L, lua_Debug *frame, int displaced_mask) {
  Runtime *rt = runtime_find(L);
  rt->hooks[HOOK_DISPLACED].mask = displaced_mask;
  for (int user = HOOK_DISPLACED; user < HOOK_USERS; user++) {
    if (!is_due(rt, user, L, frame)) continue;
    if (user < HOOK_BARE_YIELD && rt->hooks[HOOK_WATCHDOG].mask != 0)
      call_other_hook(L, rt, user, frame);
    else
      rt->hooks[user].callback(L, frame);
  }
  /* This thread may have been suspended while a request for every instruction was withdrawn. */
  if (lua_gethookcount(L) == 1) hook_catch_up(L, rt);
}

/*
 * Each thread may have had a hook with a mask of its own, and Lua gives us no place to keep that.
 * So we have one hook for each mask, and a thread that inherits it knows the mask too. The
 * displaced C function is shared, as `debug.sethook` has only one.
 */
#define EACH_MASK(X)                                                                               \
  X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
#define DEFINE_HOOK(mask)                                                                          \
  static void serve_##mask(lua_State *L, lua_Debug *frame) {                                       \
    serve(L, frame, mask);                                                                         \
  }
#define LIST_HOOK(mask) serve_##mask,

EACH_MASK(DEFINE_HOOK)

static const lua_Hook OUR_HOOKS[] = {EACH_MASK(LIST_HOOK)};
enum { MASKS = sizeof OUR_HOOKS / sizeof *OUR_HOOKS };

/* Gives the mask that one of our hooks has displaced, or MASKS for a hook that is not ours. */
static int find_displaced_mask(lua_Hook hook) {
  int mask = 0;
  while (mask < MASKS && OUR_HOOKS[mask] != hook) mask++;
  return mask;
}

/* Widens a hook so that it also serves a request. */
static void include(HookRequest *hook, const HookRequest *request) {
  bool is_sooner = !(hook->mask & LUA_MASKCOUNT) || request->count < hook->count;
  if ((request->mask & LUA_MASKCOUNT) && is_sooner) hook->count = request->count;
  hook->mask |= request->mask;
}

static HookRequest combine_ours(const Runtime *rt) {
  HookRequest hook = {.callback = OUR_HOOKS[0]};
  for (int user = HOOK_DISPLACED + 1; user < HOOK_USERS; user++) include(&hook, &rt->hooks[user]);
  return hook;
}

/* A long count is then added up from short ones, by our hook. */
static void shorten_count(const Runtime *rt, HookRequest *hook, int displaced_mask) {
  if (!rt->has_been_sampled || !(hook->mask & LUA_MASKCOUNT)) return;
  if (hook->count <= MAX_COUNT_BESIDE_SAMPLER) return;
  hook->count = MAX_COUNT_BESIDE_SAMPLER;
  hook->callback = OUR_HOOKS[displaced_mask];
}

/* The sampler's hook takes itself off any thread that it is left on, so no resume need look. */
static bool has_lasting_request(const Runtime *rt) {
  for (int user = HOOK_DISPLACED + 1; user < HOOK_USERS; user++) {
    if (user != HOOK_SAMPLER && rt->hooks[user].mask != 0) return true;
  }
  return false;
}

/* Returns what `end_change` takes. */
static bool begin_change(Runtime *rt) {
  bool was_changing = rt->is_changing_hook;
  rt->has_nested_hook_change = was_changing;
  rt->is_changing_hook = true;
  SIGNAL_FENCE();
  return was_changing;
}

static void end_change(Runtime *rt, bool was_changing) {
  SIGNAL_FENCE();
  rt->is_changing_hook = was_changing;
}

static void set_combined_hook(lua_State *thread, Runtime *rt) {
  HookRequest *displaced = &rt->hooks[HOOK_DISPLACED];
  HookRequest hook = combine_ours(rt);
  lua_Hook current = lua_gethook(thread);
  int mask = 0;
  if (current != NULL && current != OUR_HOOKS[0]) {
    mask = find_displaced_mask(current);
    if (mask == MASKS) {
      mask = lua_gethookmask(thread) % MASKS;
      displaced->callback = current;
      if (mask & LUA_MASKCOUNT) displaced->count = lua_gethookcount(thread);
    }
    hook.callback = hook.mask != 0 ? OUR_HOOKS[mask] : displaced->callback;
    include(&hook, &(HookRequest){.mask = mask, .count = displaced->count});
  }
  shorten_count(rt, &hook, mask);
  if (mask != 0 || has_lasting_request(rt)) rt->threads_may_have_hooks = true;
  lua_sethook(thread, hook.callback, hook.mask, hook.count);
}

/* If a signal handler makes a request meanwhile, the hook that we set may lack it, so we repeat. */
void hook_apply(lua_State *thread, Runtime *rt) {
  bool was_changing;
  do {
    was_changing = begin_change(rt);
    set_combined_hook(thread, rt);
    end_change(rt, was_changing);
  } while (!was_changing && rt->has_nested_hook_change);
}

void hook_request(lua_State *thread, Runtime *rt, HookUser user, HookRequest request) {
  rt->hooks[user] = request;
  hook_apply(thread, rt);
}

void hook_request_once(lua_State *thread, Runtime *rt, lua_Hook callback) {
  if (rt->is_changing_hook) return;
  rt->has_been_sampled = true;
  hook_reclaim(thread, rt);
  HookRequest request = {
      .callback = callback, .mask = LUA_MASKCALL | LUA_MASKRET | LUA_MASKCOUNT, .count = 1};
  hook_request(thread, rt, HOOK_SAMPLER, request);
}

void hook_withdraw(lua_State *thread, Runtime *rt, HookUser user) {
  rt->hooks[user].mask = 0;
  hook_apply(thread, rt);
}

static bool is_ours(lua_Hook hook) {
  return hook != NULL && find_displaced_mask(hook) < MASKS;
}

void hook_catch_up(lua_State *thread, Runtime *rt) {
  HookRequest wanted = combine_ours(rt);
  lua_Hook current = lua_gethook(thread);
  if (!is_ours(current)) {
    if (wanted.mask != 0) hook_apply(thread, rt);
    return;
  }
  include(&wanted, &(HookRequest){.mask = find_displaced_mask(current),
                                  .count = rt->hooks[HOOK_DISPLACED].count});
  shorten_count(rt, &wanted, 0);
  if (wanted.mask != lua_gethookmask(thread) || wanted.count != lua_gethookcount(thread))
    hook_apply(thread, rt);
}

void hook_keep_function(lua_State *L, const Runtime *rt) {
  set_root(L, rt, ROOT_HOOK_FUNCTION);
}

/* Lua turns hooks off only on this thread, and a debugger may resume a coroutine of its own. */
void hook_call_function(lua_State *L, lua_Debug *frame) {
  static const char *const EVENTS[] = {[LUA_HOOKCALL] = "call",
                                       [LUA_HOOKRET] = "return",
                                       [LUA_HOOKLINE] = "line",
                                       [LUA_HOOKCOUNT] = "count",
                                       [LUA_HOOKTAILCALL] = "tail call"};
  Runtime *rt = runtime_find(L);
  if (rt->is_in_hook_function) return;
  push_root(L, rt, ROOT_HOOK_FUNCTION);
  lua_pushstring(L, EVENTS[frame->event]);
  if (frame->event == LUA_HOOKLINE && frame->currentline >= 0)
    lua_pushinteger(L, frame->currentline);
  else
    lua_pushnil(L);
  rt->is_in_hook_function = true;
  int status = lua_pcall(L, 2, 0, 0);
  rt->is_in_hook_function = false;
  if (status != LUA_OK) lua_error(L);
}

void hook_pass_on(lua_State *L, Runtime *rt) {
  Index thread = lua_gettop(L);
  bool was_changing = begin_change(rt);
  lua_Hook hook = lua_gethook(L);
  if (hook != NULL && hook != OUR_HOOKS[0]) rt->threads_may_have_hooks = true;
  lua_sethook(lua_tothread(L, thread), hook, lua_gethookmask(L), lua_gethookcount(L));
  end_change(rt, was_changing);
  if (rt->hooks[HOOK_SHARED].mask != 0) hook_catch_up(lua_tothread(L, thread), rt);
  if (hook == NULL || hook == OUR_HOOKS[0]) return;
  if (lua_getfield(L, LUA_REGISTRYINDEX, LUA_HOOKS_KEY) == LUA_TTABLE) {
    lua_pushvalue(L, thread);
    lua_pushthread(L);
    lua_rawget(L, thread + 1);
    AccountId payer = ledger_suspend(rt);
    lua_rawset(L, thread + 1);
    ledger_resume(rt, payer);
  }
  lua_pop(L, 1);
}

static int do_nothing(lua_State *L) {
  (void)L;
  return 0;
}

void hook_reclaim(lua_State *thread, Runtime *rt) {
  if (rt->hooks[HOOK_WATCHDOG].mask == 0 || is_ours(lua_gethook(thread))) return;
  rt->hook_retaken_at = clock_outside_hooks(rt);
  hook_apply(thread, rt);
}

void hook_attend(lua_State *L, Runtime *rt) {
  if ((lua_gethookmask(L) & LUA_MASKCALL) && !is_ours(lua_gethook(L))) {
    lua_pushcfunction(L, do_nothing);
    lua_call(L, 0, 0);
  }
  hook_reclaim(L, rt);
}
