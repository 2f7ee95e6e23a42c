#include "failure.h"

#include "../base/shared_tables.h"
#include "../base/stack_walk.h"
#include "../context/context.h"

#define MAX_FRAMES 200

static Failure *failure_at(lua_State *L, Index index) {
  return lua_touserdata(L, index);
}

/* [-1, +1, m] */
static Failure *new_failure(lua_State *L, int frames) {
  Failure *failure = lua_newuserdatauv(L, sizeof *failure + (size_t)frames * sizeof(Frame),
                                       FAILURE_CONTEXT + frames);
  *failure = (Failure){.frame_count = frames};
  lua_insert(L, -2);
  lua_setiuservalue(L, -2, FAILURE_REASON);
  return failure;
}

void failure_wrap(lua_State *L) {
  new_failure(L, 0);
}

/* The frames below a job or a task belong to the code that runs the loop, and are left out. */
static int count_frames(const Runtime *rt, lua_State *thread, int level) {
  bool may_have_boundary = rt->depth > 0 && thread == rt->main_thread;
  lua_Debug frame;
  int count = 0;
  for (; count < MAX_FRAMES && lua_getstack(thread, level + count, &frame); count++) {
    if (may_have_boundary && is_boundary(rt, thread, &frame)) break;
  }
  return count;
}

Failure *failure_record(lua_State *L, Runtime *rt, lua_State *thread, int level) {
  lua_Debug frame;
  if (thread != L && !lua_checkstack(thread, 1)) return new_failure(L, 0);
  int count = count_frames(rt, thread, level);
  Failure *failure = new_failure(L, count);
  int i = 0;
  for (; i < count && lua_getstack(thread, level + i, &frame); i++) {
    lua_getinfo(thread, "fln", &frame);
    if (thread != L) lua_xmove(thread, L, 1);
    lua_setiuservalue(L, -2, FAILURE_FUNCTIONS + i);
    failure->frames[i] = (Frame){frame.name, frame.namewhat, frame.currentline};
  }
  if (current_context(rt) != context_state(rt)->default_context) {
    context_push(L, rt);
    lua_setiuservalue(L, -2, FAILURE_CONTEXT);
  }
  failure->thread = thread;
  failure->frame_count = i;
  failure->is_truncated = i == MAX_FRAMES;
  if (failure->is_truncated) failure->frames[i - 1].name = NULL;
  return failure;
}

void failure_push_chain(lua_State *L, Index failure) {
  lua_newtable(L);
  lua_pushvalue(L, failure);
  for (lua_Integer count = 1; !lua_isnil(L, -1); replace_with_user_value(L, FAILURE_CAUSE)) {
    lua_pushvalue(L, -1);
    lua_rawseti(L, -3, count++);
  }
  lua_pop(L, 1);
}

bool failure_has_reason(lua_State *L, Index failure, Index reason) {
  lua_getiuservalue(L, failure, FAILURE_REASON);
  bool same = lua_rawequal(L, -1, reason);
  lua_pop(L, 1);
  return same;
}

void failure_join(lua_State *L, Index cause) {
  Index failure = lua_gettop(L);
  if (failure_has_reason(L, cause, push_user_value(L, failure, FAILURE_REASON))) {
    set_user_value(L, failure, FAILURE_CAUSE, cause);
    failure_at(L, failure)->was_passed_on |= failure_at(L, cause)->was_passed_on;
  }
  lua_pop(L, 1);
}

/* [-0, +1, -] Pushes what one of the weak tables holds for the running thread. */
static int push_for_thread(lua_State *L, const Runtime *rt, Root table) {
  push_root(L, rt, table);
  lua_pushthread(L);
  int type = lua_rawget(L, -2);
  lua_remove(L, -2);
  return type;
}

/* [-1, +0, m] */
static void set_for_thread(lua_State *L, const Runtime *rt, Root table) {
  lua_pushthread(L);
  lua_insert(L, -2);
  set_in_root_table(L, rt, table);
}

void failure_push_last_raised(lua_State *L, Runtime *rt) {
  if (push_for_thread(L, rt, ROOT_RAISED_IN_CALL) != LUA_TNIL) return;
  lua_pop(L, 1);
  push_for_thread(L, rt, ROOT_RAISED_ELSEWHERE);
}

void failure_forget_raised(lua_State *L, const Runtime *rt, Index thread) {
  push_root(L, rt, ROOT_RAISED_IN_CALL);
  set_remove(L, thread);
  lua_pop(L, 1);
}

void failure_remember(lua_State *L, Runtime *rt, Index failure, bool is_in_call) {
  if (!is_in_call) {
    /* A coroutine may have run in a call before, and what it raised there would hide this. */
    lua_pushnil(L);
    set_for_thread(L, rt, ROOT_RAISED_IN_CALL);
  }
  lua_pushvalue(L, failure);
  set_for_thread(L, rt, is_in_call ? ROOT_RAISED_IN_CALL : ROOT_RAISED_ELSEWHERE);
}

/* [-0, +0, -] Joins the failure on top to what one of the weak tables holds for a coroutine. */
static void join_raised(lua_State *L, const Runtime *rt, Root table, Index coroutine) {
  Index failure = lua_gettop(L);
  if (push_from_root_table(L, rt, table, coroutine) != LUA_TNIL) {
    lua_pushvalue(L, failure);
    failure_join(L, failure + 1);
  }
  lua_settop(L, failure);
}

void failure_of_coroutine(lua_State *L, Runtime *rt, Index coroutine) {
  failure_record(L, rt, lua_tothread(L, coroutine), 0)->is_of_coroutine = true;
  join_raised(L, rt, ROOT_RAISED_ELSEWHERE, coroutine);
  join_raised(L, rt, ROOT_RAISED_IN_CALL, coroutine);
  failure_forget_raised(L, rt, coroutine);
}

void failure_add_resumer(lua_State *L, Runtime *rt, lua_State *resumer) {
  Index cause = lua_gettop(L);
  failure_at(L, cause)->is_of_coroutine = true;
  lua_getiuservalue(L, cause, FAILURE_REASON);
  failure_record(L, rt, resumer, 0);
  failure_join(L, cause);
  lua_replace(L, cause);
}

void failure_reword(lua_State *L, Index failure) {
  set_user_value(L, failure, FAILURE_REASON, lua_gettop(L));
}

/*
 * [-0, +0, -] Whether a reason that is given to `reject`, say, is the one that an await last raised
 * here, so that its earlier frames belong in the traceback. Equal strings prove nothing, and one
 * object, such as a constant NOT_FOUND, may be raised many times. So the reason must be an object
 * that was raised in another coroutine, and a chain of failures may have only one such link.
 */
static bool may_be_passed_on(lua_State *L, Index raised, Index reason) {
  const Failure *failure = failure_at(L, raised);
  bool is_object = lua_istable(L, reason) || lua_type(L, reason) == LUA_TUSERDATA;
  return is_object && failure->thread != L && !failure->was_passed_on;
}

/*
 * [-1, +1, m] With `is_unwinding`, an equal reason is taken for the same error on its way out. So
 * is one that a coroutine has just died of, since that may reach any code.
 */
static void record_here(lua_State *L, Runtime *rt, bool is_unwinding) {
  Index raised = lua_gettop(L);
  failure_push_last_raised(L, rt);
  lua_insert(L, raised);
  bool has_cause = !lua_isnil(L, raised) && failure_has_reason(L, raised, raised + 1);
  if (has_cause && failure_at(L, raised)->is_of_coroutine) is_unwinding = true;
  has_cause = has_cause && (is_unwinding || may_be_passed_on(L, raised, raised + 1));
  failure_record(L, rt, L, 1)->was_passed_on = has_cause && !is_unwinding;
  if (has_cause) failure_join(L, raised);
  lua_remove(L, raised);
}

void failure_here(lua_State *L, Runtime *rt) {
  record_here(L, rt, false);
}

void failure_from_error(lua_State *L, Runtime *rt) {
  restore_raised_error(L, rt);
  Index reason = lua_gettop(L);
  bool is_caught =
      push_for_thread(L, rt, ROOT_CAUGHT) != LUA_TNIL && failure_has_reason(L, reason + 1, reason);
  if (is_caught) lua_replace(L, reason);
  lua_settop(L, reason);
  if (!is_caught) {
    failure_wrap(L);
    context_push(L, rt);
    lua_setiuservalue(L, -2, FAILURE_CONTEXT);
  }
  lua_pushnil(L);
  set_for_thread(L, rt, ROOT_CAUGHT);
}

/* [-0, +0, -] Whether the error comes from code that can await, or straight from the runtime. */
static bool may_come_from_await(lua_State *L, const Runtime *rt) {
  lua_Debug frame;
  if (rt->await_blocker == NULL) return true;
  if (!lua_getstack(L, 1, &frame) || !lua_getinfo(L, "f", &frame)) return false;
  bool is_ours = is_runtime_function(L, rt, lua_gettop(L));
  lua_pop(L, 1);
  return is_ours;
}

/* The failure is put aside, since `__close` handlers on the way out must see the reason itself. */
static int catch_failure(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  lua_settop(L, 1);
  lua_pushvalue(L, 1);
  record_here(L, rt, may_come_from_await(L, rt));
  set_for_thread(L, rt, ROOT_CAUGHT);
  return 1;
}

void failures_open(lua_State *L, Runtime *rt) {
  new_root_table(L, rt, ROOT_RAISED_IN_CALL, "k");
  new_root_table(L, rt, ROOT_RAISED_ELSEWHERE, "kv");
  new_root_table(L, rt, ROOT_CAUGHT, "k");
  push_closure(L, rt, catch_failure, 0);
  set_root(L, rt, ROOT_CATCHER);
}

void failure_note_site(lua_State *L, Index failure) {
  bool has_site = lua_getiuservalue(L, failure, FAILURE_SITE) != LUA_TNIL;
  lua_remove(L, has_site ? -2 : -1);
  lua_setiuservalue(L, failure, FAILURE_SITE);
}

void failure_add_foreign_cause(lua_State *L, Index failure) {
  lua_getiuservalue(L, failure, FAILURE_REASON);
  new_failure(L, 0)->is_foreign = true;
  lua_insert(L, -2);
  lua_setiuservalue(L, -2, FAILURE_SITE);
  lua_setiuservalue(L, failure, FAILURE_CAUSE);
}
