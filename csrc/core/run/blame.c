#include "blame.h"

#include <math.h>
#include <string.h>

#include "../context/name.h"
#include "../context/ownership.h"
#include "../debug/job_source.h"
#include "../debug/sampler.h"
#include "../debug/traceback.h"
#include "../failure/events.h"
#include "../timer/clock.h"
#include "../timer/task_source.h"

/* A sample's traceback follows this many awaits at most, so that it takes a bounded time. */
#define MAX_AWAITS_SAMPLED 32

/* It is low because a busy machine also keeps a thread from the CPU. */
#define MIN_SAMPLED_SHARE 0.1

/*
 * A tally adds up samples. Those of a stretch form a tree: by name, then by function, then by line.
 * So a function that is slow in many lines outweighs one line of another. The root is the stretch
 * itself, whose time is by the clock. It and the leaves have a site and a context.
 */
typedef struct Tally {
  double ms;
  double sampled_ms; /* only of the root */
  int line;
} Tally;

enum {
  TALLY_SITE = 1, /* a function, or "file:line", or nil */
  TALLY_CONTEXT,
  TALLY_BRANCHES, /* a table of tallies */
  TALLY_HEAVIEST, /* of those */
  TALLY_TRACEBACK
};

/* [-0, +1, m] */
static void push_new_tally(lua_State *L) {
  *(Tally *)lua_newuserdatauv(L, sizeof(Tally), TALLY_TRACEBACK) = (Tally){0};
}

/* [-0, +1, -] */
static Tally *push_root_tally(lua_State *L, const Runtime *rt, Root root) {
  push_root(L, rt, root);
  return lua_touserdata(L, -1);
}

/* [-1, +0, -] */
static void clear_tally(lua_State *L) {
  *(Tally *)lua_touserdata(L, -1) = (Tally){0};
  for (int slot = TALLY_SITE; slot <= TALLY_HEAVIEST; slot++)
    clear_user_value(L, lua_gettop(L), slot);
  lua_pop(L, 1);
}

void blame_open(lua_State *L, Runtime *rt) {
  for (Root root = ROOT_STRETCH; root <= ROOT_STRETCH_ASIDE; root++) {
    push_new_tally(L);
    set_root(L, rt, root);
  }
}

/* [-2, +1, m] Replaces a tally and a key with its branch of that key, which gains `ms`. */
static Tally *add_to_branch(lua_State *L, double ms) {
  Index key = lua_gettop(L);
  Index tally = key - 1;
  Index branches = key + 1;
  Index branch = key + 2;
  if (lua_getiuservalue(L, tally, TALLY_BRANCHES) == LUA_TNIL) {
    lua_newtable(L);
    lua_replace(L, branches);
    set_user_value(L, tally, TALLY_BRANCHES, branches);
  }
  if (lua_isnil(L, key)) lua_copy(L, tally, key);
  lua_pushvalue(L, key);
  if (lua_rawget(L, branches) == LUA_TNIL) {
    lua_copy(L, key, branch);
    push_new_tally(L);
    lua_pushvalue(L, -1);
    lua_insert(L, branch);
    lua_rawset(L, branches);
  }
  Tally *added = lua_touserdata(L, branch);
  const Tally *heaviest = lua_touserdata(L, push_user_value(L, tally, TALLY_HEAVIEST));
  added->ms += ms;
  if (heaviest == NULL || added->ms > heaviest->ms)
    set_user_value(L, tally, TALLY_HEAVIEST, branch);
  lua_copy(L, branch, tally);
  lua_settop(L, tally);
  return added;
}

static void add_sample(lua_State *L, Runtime *rt, const Sample *sample) {
  enum { SITE = 1, TRACEBACK, LEAF };
  if (!run_state(rt)->blame.is_in_stretch) return;
  int line = push_site_of_caller(L, rt, sample->level);
  traceback_push_sampled(L, rt, sample->level, MAX_AWAITS_SAMPLED);
  push_root_tally(L, rt, ROOT_STRETCH)->sampled_ms += sample->ms;
  context_push_part(L, rt, CONTEXT_LABEL);
  add_to_branch(L, sample->ms);
  lua_pushvalue(L, SITE);
  add_to_branch(L, sample->ms);
  lua_pushinteger(L, line);
  add_to_branch(L, sample->ms)->line = line;
  set_user_value(L, LEAF, TALLY_SITE, SITE);
  set_user_value(L, LEAF, TALLY_TRACEBACK, TRACEBACK);
  context_push(L, rt);
  lua_setiuservalue(L, LEAF, TALLY_CONTEXT);
}

static void start_sampling(Runtime *rt) {
  Blame *blame = &edit_run_state(rt)->blame;
  if (blame->has_sampler)
    sampler_mute(rt, SAMPLER_LONG_TASK, false);
  else
    sampler_start(rt, SAMPLER_LONG_TASK, add_sample, SAMPLER_INTERVAL_MS);
  blame->has_sampler = blame->is_sampling = true;
}

/* [-0, +0, -] */
static void end_stretch_at(lua_State *L, Runtime *rt, double now) {
  Blame *blame = &edit_run_state(rt)->blame;
  Tally *stretch = push_root_tally(L, rt, ROOT_STRETCH);
  const Tally *longest = push_root_tally(L, rt, ROOT_LONGEST_STRETCH);
  stretch->ms = now - blame->began_at;
  blame->is_in_stretch = false;
  if (stretch->ms > longest->ms) lua_insert(L, -2);
  set_root(L, rt, ROOT_LONGEST_STRETCH);
  lua_pushvalue(L, -1);
  set_root(L, rt, ROOT_STRETCH);
  clear_tally(L);
}

void blame_end_stretch(lua_State *L, Runtime *rt) {
  if (run_state(rt)->blame.is_in_stretch) end_stretch_at(L, rt, program_now(rt));
}

/* [-2, +0, -] For a site and a context. Nothing takes virtual time, so that needs no samples. */
static void begin_stretch(lua_State *L, Runtime *rt, int line) {
  Blame *blame = &edit_run_state(rt)->blame;
  bool wants_samples = blame->has_control && !timer_state(rt)->program_clock.is_virtual;
  if (wants_samples && !blame->is_sampling) start_sampling(rt);
  double now = program_now(rt);
  if (blame->is_in_stretch) end_stretch_at(L, rt, now);
  push_root_tally(L, rt, ROOT_STRETCH)->line = line;
  lua_insert(L, -3);
  lua_setiuservalue(L, -3, TALLY_CONTEXT);
  lua_setiuservalue(L, -2, TALLY_SITE);
  lua_pop(L, 1);
  blame->began_at = now;
  blame->is_in_stretch = blame->is_in_use = true;
}

void blame_begin_job(lua_State *L, Runtime *rt, Index job) {
  reserve_stack(L, 0);
  int line = push_site_of_job(L, rt, job);
  context_push(L, rt);
  begin_stretch(L, rt, line);
}

void blame_begin_task(lua_State *L, Runtime *rt, Index task) {
  reserve_stack(L, 0);
  task_push_source(L, rt, task);
  task_push_context(L, rt, task);
  begin_stretch(L, rt, 0);
}

void blame_begin_here(lua_State *L, Runtime *rt) {
  reserve_stack(L, 0);
  int line = push_site_of_caller(L, rt, 0);
  context_push(L, rt);
  begin_stretch(L, rt, line);
}

void blame_forget(lua_State *L, Runtime *rt) {
  Blame *blame = &edit_run_state(rt)->blame;
  blame->is_in_stretch = false;
  push_root(L, rt, ROOT_STRETCH);
  clear_tally(L);
  push_root(L, rt, ROOT_LONGEST_STRETCH);
  clear_tally(L);
  if (events_heard(rt, EVENT_LONG_TASK)) return;
  sampler_stop(rt, SAMPLER_LONG_TASK);
  blame->is_in_use = blame->has_sampler = blame->is_sampling = false;
}

/* [-0, +0, -] */
static void swap_roots(lua_State *L, const Runtime *rt, Root one, Root other) {
  push_root(L, rt, one);
  push_root(L, rt, other);
  set_root(L, rt, one);
  set_root(L, rt, other);
}

void blame_set_aside(lua_State *L, Runtime *rt) {
  blame_end_stretch(L, rt);
  swap_roots(L, rt, ROOT_LONGEST_STRETCH, ROOT_STRETCH_ASIDE);
}

void blame_bring_back(lua_State *L, Runtime *rt) {
  blame_end_stretch(L, rt);
  const Tally *longest = push_root_tally(L, rt, ROOT_LONGEST_STRETCH);
  const Tally *earlier = push_root_tally(L, rt, ROOT_STRETCH_ASIDE);
  lua_pop(L, 2);
  if (earlier->ms > longest->ms) swap_roots(L, rt, ROOT_LONGEST_STRETCH, ROOT_STRETCH_ASIDE);
  push_root(L, rt, ROOT_STRETCH_ASIDE);
  clear_tally(L);
}

void blame_give_control(Runtime *rt, bool keeps_sampling) {
  Blame *blame = &edit_run_state(rt)->blame;
  blame->has_control = false;
  if (!blame->is_sampling || keeps_sampling) return;
  sampler_mute(rt, SAMPLER_LONG_TASK, true);
  blame->is_sampling = false;
}

/* [-0, +1, m] Pushes the "file:line" that a traceback begins with, or else nil. */
static void push_first_place(lua_State *L, const char *traceback) {
  const char *line = traceback != NULL ? strchr(traceback, '\t') : NULL;
  const char *end = line != NULL ? strstr(line, ": in ") : NULL;
  if (end != NULL)
    lua_pushlstring(L, line + 1, (size_t)(end - line - 1));
  else
    lua_pushnil(L);
}

/* [-0, +?, m] A driver's label may have the metamethod `__source`, which gives a function. */
static void push_source_of_label(lua_State *L, Runtime *rt, Index context) {
  Index label = push_user_value(L, context, CONTEXT_LABEL);
  bool has_source = luaL_getmetafield(L, label, "__source") != LUA_TNIL;
  lua_pushvalue(L, label);
  if (has_source && call_without_await(L, rt, 1, 1, 0, "a __source metamethod") == LUA_OK)
    replace_site_with_source(L, rt, 0);
  else
    lua_pushnil(L);
}

/* [-0, +1, m] The library's own work is blamed on what awaits it, its label, or the top level. */
static void push_source_of_tally(lua_State *L, Runtime *rt, Index tally, Index context) {
  int line = ((const Tally *)lua_touserdata(L, tally))->line;
  Index source = push_user_value(L, tally, TALLY_SITE);
  if (lua_type(L, source) != LUA_TSTRING) replace_site_with_source(L, rt, line);
  if (lua_isnil(L, -1))
    push_first_place(L, lua_tostring(L, push_user_value(L, tally, TALLY_TRACEBACK)));
  if (lua_isnil(L, -1)) push_source_of_label(L, rt, context);
  if (lua_isnil(L, -1)) push_source_of_thread(L, rt, L, 0);
  lua_copy(L, -1, source);
  lua_settop(L, source);
}

/* [-0, +1, m] A host may call a realm's function without entering the realm. */
static const Realm *push_realm_of_tally(lua_State *L, Runtime *rt, Index tally, Index context) {
  if (lua_getiuservalue(L, tally, TALLY_SITE) == LUA_TFUNCTION) {
    const Realm *owner = realm_of_function(L, rt);
    if (owner == NULL) lua_pushnil(L);
    if (owner != NULL && owner != context_state(rt)->main_realm) return owner;
  }
  lua_pop(L, 1);
  return lua_touserdata(L, push_user_value(L, context, CONTEXT_REALM));
}

/*
 * [-0, +1, -] Pushes the heaviest leaf of the longest stretch. If that was mostly blocked, its few
 * samples would point at code that is not to blame, so this pushes the stretch itself.
 */
static void push_tally_to_blame(lua_State *L, const Runtime *rt) {
  const Tally *stretch = push_root_tally(L, rt, ROOT_LONGEST_STRETCH);
  if (stretch->sampled_ms < fmin(stretch->ms * MIN_SAMPLED_SHARE, run_state(rt)->long_task_ms))
    return;
  while (lua_getiuservalue(L, -1, TALLY_HEAVIEST) != LUA_TNIL) lua_remove(L, -2);
  lua_pop(L, 1);
}

const Realm *blame_push_facts(lua_State *L, Runtime *rt) {
  Index facts = lua_gettop(L) + 1;
  Index tally = facts + 1;
  Index context = facts + 2;
  Index source = facts + 3;
  reserve_stack(L, 0);
  blame_end_stretch(L, rt);
  lua_createtable(L, 0, 5);
  push_tally_to_blame(L, rt);
  if (lua_getiuservalue(L, tally, TALLY_CONTEXT) == LUA_TNIL) {
    push_root(L, rt, ROOT_DEFAULT_CONTEXT);
    lua_replace(L, context);
  }
  push_source_of_tally(L, rt, tally, context);
  if (lua_getiuservalue(L, tally, TALLY_TRACEBACK) == LUA_TNIL) {
    lua_pushfstring(L, "stack traceback:\n\t%s: where it began",
                    lua_isnil(L, source) ? "?" : lua_tostring(L, source));
  }
  lua_setfield(L, facts, "traceback");
  lua_settop(L, source);
  lua_setfield(L, facts, "source");
  const Realm *realm = push_realm_of_tally(L, rt, tally, context);
  lua_setfield(L, facts, "realm");
  context_push_name(L, rt);
  lua_pop(L, 1);
  lua_setfield(L, facts, "name");
  lua_settop(L, facts);
  return realm;
}
