#include "loose.h"

#include "../async/call.h"
#include "../async/coroutine.h"
#include "../async/pool.h"
#include "../async/scope.h"
#include "../async/scope_work.h"
#include "../failure/events.h"
#include "../promise/combinators.h"
#include "../promise/queue.h"
#include "../promise/reaction_list.h"
#include "../sync/aside.h"
#include "../sync/channel.h"
#include "../sync/object.h"

/* A scope with no more members than this is always searched. */
#define FEW_MEMBERS 16

#define MAX_MISSES 8

/* Finding a frame takes time in proportion to its level, so a deeper call is simply kept. */
#define MAX_SEARCHED_LEVELS 200

void loose_tighten(lua_State *L, Runtime *rt, Index promise) {
  luaL_checkstack(L, LUA_MINSTACK / 2, NULL);
  if (node_at(L, promise)->role == ROLE_ASIDE)
    aside_rejoin_later(L, rt, promise);
  else if (is_one_of(node_at(L, promise), MEMBER_KINDS))
    member_enrol(L, rt, promise);
  else
    combinator_resume(L, rt, promise);
}

/* [-0, +0, -] The waitlist that a pending promise is in, or NULL. */
static const void *line_of(lua_State *L, const Runtime *rt, Index promise) {
  if (node_at(L, promise)->kind != KIND_OPERATION) return NULL;
  const void *line = test_type(L, rt, slot_push(L, promise, OPERATION_STOP), TYPE_WAITLIST);
  lua_pop(L, 1);
  return line;
}

/*
 * [-0, +?, m] Lua does not say which variables are to be closed, so any value with `__close` counts
 * as one. Closing three kinds of value has no effect that a program could see: a promise, a
 * restorer, and the channel in whose `line` the call waits, since any code that has that channel
 * keeps the call alive.
 */
static bool may_be_closed(lua_State *L, const Runtime *rt, Index value, const void *line) {
  if (luaL_getmetafield(L, value, "__close") == LUA_TNIL) return false;
  if (object_push_state(L, rt, value, TYPE_CHANNEL))
    return !channel_has_line(L, lua_gettop(L), line);
  return !test_type(L, rt, value, TYPE_PROMISE) && !test_type(L, rt, value, TYPE_RESTORER);
}

/*
 * [-0, +?, m] Any C function but the runtime's own may catch errors, as `pcall` does. So does a
 * relay, unless it is that of `wrap`.
 */
static bool frame_sees_errors(lua_State *L, const Runtime *rt, lua_State *thread, lua_Debug *frame,
                              bool is_relay, const void *line) {
  Index value = lua_gettop(L) + 1;
  lua_getinfo(thread, "f", frame);
  lua_xmove(thread, L, 1);
  lua_CFunction function = lua_tocfunction(L, value);
  if (is_relay) return function != coroutine_call_wrapped;
  if (function != NULL && function != call_run_body && !is_runtime_function(L, rt, value))
    return true;
  for (int n = 1; lua_getlocal(thread, frame, n) != NULL; n++) {
    lua_settop(L, value - 1);
    lua_xmove(thread, L, 1);
    if (may_be_closed(L, rt, value, line)) return true;
  }
  return false;
}

/* [-0, +0, m] Whether an error that the thread's await raised would run any code on its way out. */
static bool thread_sees_errors(lua_State *L, const Runtime *rt, lua_State *thread,
                               const void *line) {
  Index top = lua_gettop(L);
  lua_Debug frame;
  lua_State *inner = relayed_thread(thread);
  bool sees = !lua_checkstack(thread, 1);
  for (int level = 0; !sees && lua_getstack(thread, level, &frame); level++, lua_settop(L, top)) {
    bool is_relay = level == 0 && inner != NULL;
    sees = level == MAX_SEARCHED_LEVELS || frame_sees_errors(L, rt, thread, &frame, is_relay, line);
  }
  return sees || (inner != NULL && thread_sees_errors(L, rt, inner, line));
}

/* [-0, +?, m] A call that waits for another member is kept alive by that one in any case. */
static bool call_can_be_loose(lua_State *L, Runtime *rt, Index call) {
  const Node *node = node_at(L, call);
  if (node->input != OUTCOME_PENDING || !reactions_are_none(L, call)) return false;
  if (node->role == ROLE_PASS) return true;
  lua_State *thread = node->role == ROLE_RESUME ? call_thread(L, call) : NULL;
  if (!is_awaiting(thread)) return false;
  push_awaited(L, thread);
  const Node *source = test_type(L, rt, -1, TYPE_PROMISE);
  if (source == NULL) return false;
  const void *line = line_of(L, rt, lua_gettop(L));
  return (line != NULL || !source->is_enrolled) && !thread_sees_errors(L, rt, thread, line);
}

/* [-0, +?, -] */
static bool operation_can_be_loose(lua_State *L, Runtime *rt, Index operation) {
  if (line_of(L, rt, operation) == NULL || node_at(L, operation)->is_resolved) return false;
  reactions_push_newest(L, operation);
  const Node *waiter = node_at(L, -1);
  if (waiter == NULL) return true;
  return waiter->kind == KIND_CALL && !waiter->is_enrolled &&
         slot_get(L, -1, REACTION_NEXT) == LUA_TNIL;
}

/* [-0, +?, -] A member that has outlived the scope where it began keeps that one's listeners. */
static bool keeps_listeners(lua_State *L, const Runtime *rt, Index member) {
  node_push_context(L, rt, member);
  replace_with_user_value(L, CONTEXT_SCOPE);
  for (const Scope *scope; (scope = lua_touserdata(L, -1)) != NULL;
       replace_with_user_value(L, SCOPE_CREATOR)) {
    if (scope->has_listeners) return true;
  }
  return false;
}

/* [-0, +?, m] */
static void loosen(lua_State *L, Runtime *rt, Index member, Scope *owner) {
  Node *node = node_at(L, member);
  if (node->has_unlisted_thread && slot_get(L, member, CALL_THREAD) == LUA_TTHREAD)
    pool_list_late(L, rt, node);
  member_loosen(L, rt, member, owner);
  if (reactions_are_none(L, member)) reactions_mark_loose(node);
}

typedef bool (*MemberTest)(lua_State *L, Runtime *rt, Index member);

/* [-0, +0, m] For the list of members on top. A realm keeps its members in any case. */
static void loosen_each(lua_State *L, Runtime *rt, Scope *owner, Kind kind,
                        MemberTest can_be_loose) {
  Index list = lua_gettop(L);
  Index member = list + 1;
  for (lua_Integer i = 1; lua_rawgeti(L, list, i) != LUA_TNIL; i++, lua_settop(L, list)) {
    const Node *node = node_at(L, member);
    if (node->kind != kind || node->outcome != OUTCOME_PENDING || !node->is_enrolled ||
        node->needs_routing)
      continue;
    if (can_be_loose(L, rt, member) && !keeps_listeners(L, rt, member))
      loosen(L, rt, member, owner);
  }
  lua_pop(L, 1);
}

/* Loose members that survive a collection are soon enrolled again, so they count as kept. */
static bool has_doubled(const Runtime *rt, const Scope *scope) {
  return scope->members.count > 2 * (scope->kept_count + run_state(rt)->loose_survivors);
}

/* Only a job can change what a call waits for. Each search in vain doubles the jobs needed. */
static bool may_have_changed(const Runtime *rt, const Scope *scope) {
  lua_Integer jobs = default_queue(rt)->finished - run_state(rt)->loose_searched_at;
  return 2 * jobs >= (lua_Integer)scope->members.count << run_state(rt)->loose_misses;
}

/* [-0, +0, m] Returns how many members it has loosened. */
static int loosen_members(lua_State *L, Runtime *rt, Index index, Scope *scope) {
  int count = 0;
  reserve_stack(L, 0);
  lua_createtable(L, scope->members.count, 0);
  if (scope_is_open(scope)) scope_append_members(L, index, lua_gettop(L), &count);
  loosen_each(L, rt, scope, KIND_CALL, call_can_be_loose);
  loosen_each(L, rt, scope, KIND_OPERATION, operation_can_be_loose);
  lua_pop(L, 1);
  return count - scope->members.count;
}

/* [-0, +0, m] A search takes time for each member, so there must be work to spread that over. */
static void search_scope(lua_State *L, Runtime *rt, Index index) {
  RunState *state = edit_run_state(rt);
  Scope *scope = lua_touserdata(L, index);
  int count = scope->members.count;
  if (count < scope->kept_count) scope->kept_count = count;
  bool is_due = count <= FEW_MEMBERS || has_doubled(rt, scope);
  if (count == 0 || !(is_due || may_have_changed(rt, scope))) return;
  int loosened = loosen_members(L, rt, index, scope);
  scope->kept_count = scope->members.count;
  state->loose_searched_at = default_queue(rt)->finished;
  if (loosened > state->loose_peak) state->loose_peak = loosened;
  if (loosened > 0 && state->loose_survivors < loosened)
    state->loose_misses = 0;
  else if (!is_due && state->loose_misses < MAX_MISSES)
    state->loose_misses++;
}

/* [-0, +0, m] Counts the loose members that a collection has left, and shrinks their set. */
static void count_survivors(lua_State *L, Runtime *rt) {
  RunState *state = edit_run_state(rt);
  Index set = lua_gettop(L) + 1;
  lua_Integer count = 0;
  push_root(L, rt, ROOT_LOOSE_MEMBERS);
  for (lua_pushnil(L); lua_next(L, set); lua_pop(L, 1)) count++;
  if (count > state->loose_peak) state->loose_peak = count;
  if (count < state->loose_peak / 4) {
    members_renew_loose_set(L, rt);
    state->loose_peak = count;
  }
  lua_pop(L, 1);
  state->loose_survivors = count;
}

/* A program's hook would hear of every call's rejection, so then none is loosened. */
void loose_search(lua_State *L, Runtime *rt) {
  if (observe_has_hooks(rt)) return;
  luaL_checkstack(L, LUA_MINSTACK / 4, NULL);
  Index scopes = lua_gettop(L) + 1;
  push_root(L, rt, ROOT_SCRIPT_SCOPES);
  for (lua_pushnil(L); lua_next(L, scopes); lua_settop(L, scopes + 1))
    search_scope(L, rt, scopes + 1);
  lua_pop(L, 1);
}

void loose_after_collection(lua_State *L, Runtime *rt) {
  count_survivors(L, rt);
  loose_search(L, rt);
}
