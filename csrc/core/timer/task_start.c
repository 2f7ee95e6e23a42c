#include "task_start.h"

#include "../context/clock_choice.h"
#include "../context/ownership.h"
#include "../failure/source.h"
#include "../promise/values.h"
#include "task.h"

/*
 * [-0, +0, -] Notes the line that is making the task on top. It notes only the nearest Lua frame,
 * since a whole traceback would cost more than the timer.
 */
static void record_site(lua_State *L, Task *task) {
  enum { MAX_LEVEL = 3 };
  lua_Debug caller;
  for (int level = 1; task->line <= 0 && level <= MAX_LEVEL && lua_getstack(L, level, &caller);
       level++) {
    lua_getinfo(L, "l", &caller);
    task->line = caller.currentline;
  }
  if (task->line <= 0) return;
  lua_getinfo(L, "f", &caller);
  lua_setiuservalue(L, -2, TASK_SITE);
}

static bool may_have_subclock(const Runtime *rt, TaskKind kind) {
  return context_state(rt)->has_clocks && kind <= TASK_INTERVAL;
}

/* [-0, +1, m] Pushes an idle task of the default context, with no action yet. */
static Task *new_task(lua_State *L, Runtime *rt, TaskKind kind, double delay, int slots) {
  if (UNLIKELY(may_have_subclock(rt, kind))) slots = TASK_CLOCK;
  Task *task = push_object(L, rt, TYPE_TASK, sizeof *task, slots);
  task->kind = (uint8_t)kind;
  task->delay = delay > 0 ? delay : 0;
  task->serial = next_serial(rt);
  task->has_ref = true;
  if (kind <= TASK_FRAME) {
    if (kind <= TASK_INTERVAL) task->clock = &edit_timer_state(rt)->program_clock;
    record_site(L, task);
  } else if (is_real_kind(kind)) {
    task->clock = &edit_timer_state(rt)->real_clock;
    /* Its nearest frames are the library's. The site is text, which keeps no realm alive. */
    reserve_stack(L, 0);
    push_source_of_thread(L, rt, L, 1);
    lua_setiuservalue(L, -2, TASK_SITE);
  }
  return task;
}

/* [-1, +0, -] Gives the context on top to the task below it. */
static void set_context(lua_State *L, const Runtime *rt, Task *task) {
  const Context *context = lua_touserdata(L, -1);
  task->has_context = context != context_state(rt)->default_context;
  task->has_realm = context->is_in_realm;
  task->has_scope = context->scope != NULL && !task->is_promise && !task->is_own;
  lua_setiuservalue(L, -2, TASK_CONTEXT);
}

/*
 * [-0, +0, -] Puts the timer on top on the caller's clock, unless its callback belongs to a realm
 * that has a clock of its own.
 */
static void choose_clock(lua_State *L, const Runtime *rt, Task *timer) {
  lua_getiuservalue(L, -1, TASK_CONTEXT);
  if (!timer->has_realm || !((const Context *)lua_touserdata(L, -1))->realm->has_clock) {
    lua_pop(L, 1);
    context_push(L, rt);
  }
  Clock *clock = context_replace_with_clock(L, rt);
  /* It has no such slot if a finalizer made the program's first clock while it was being made. */
  timer->has_subclock = lua_setiuservalue(L, -2, TASK_CLOCK) && clock != NULL;
  if (timer->has_subclock) timer->clock = clock;
}

/* [-0, +0, m] Schedules the new task on top, which has its context. */
static void schedule_new(lua_State *L, Runtime *rt, Task *task) {
  if (UNLIKELY(may_have_subclock(rt, task->kind))) choose_clock(L, rt, task);
  task_schedule(L, rt, lua_gettop(L), task);
}

/* [-0, +1, m] Pushes the current context, moved to the callback's own realm. Says if it has one. */
static bool push_context_for(lua_State *L, Runtime *rt, Index callback) {
  context_push(L, rt);
  if (!context_state(rt)->has_realms) return false;
  reserve_stack(L, 0);
  lua_pushvalue(L, callback);
  const Realm *realm = realm_of_function(L, rt);
  if (realm == current_context(rt)->realm)
    lua_pop(L, 1);
  else if (realm != NULL)
    context_derive(L, rt, CONTEXT_REALM);
  return realm != NULL;
}

/* [-0, +1, m] */
static Task *new_own_timer(lua_State *L, Runtime *rt, TaskKind kind, double delay,
                           lua_CFunction action, Index subject) {
  Task *task = new_task(L, rt, kind, delay, TASK_ARGUMENTS);
  lua_pushcfunction(L, action);
  lua_setiuservalue(L, -2, TASK_ACTION);
  lua_pushvalue(L, subject);
  lua_setiuservalue(L, -2, TASK_ARGUMENTS);
  task->has_arguments = task->is_own = true;
  return task;
}

void task_start_own_timer(lua_State *L, Runtime *rt, double delay, lua_CFunction action,
                          Index subject) {
  Task *task = new_own_timer(L, rt, TASK_TIMEOUT, delay, action, subject);
  task_schedule(L, rt, lua_gettop(L), task);
}

void task_start_deadline(lua_State *L, Runtime *rt, TaskKind kind, double delay,
                         lua_CFunction action, Index subject) {
  Task *task = new_own_timer(L, rt, kind, delay, action, subject);
  if (current_context(rt) != context_state(rt)->default_context && !is_real_kind(kind)) {
    context_push(L, rt);
    set_context(L, rt, task);
  }
  schedule_new(L, rt, task);
}

Task *task_start(lua_State *L, Runtime *rt, TaskKind kind, double delay, Index callback, int n) {
  if (n > 0) pack_values(L, n);
  bool needs_context = (current_context(rt) != context_state(rt)->default_context ||
                        context_state(rt)->has_realms) &&
                       !is_real_kind(kind);
  int slots = needs_context ? TASK_CONTEXT : TASK_SITE;
  Task *task = new_task(L, rt, kind, delay, n > 0 ? TASK_ARGUMENTS : slots);
  lua_pushvalue(L, callback);
  lua_setiuservalue(L, -2, TASK_ACTION);
  task->has_arguments = n > 0;
  if (needs_context) {
    bool has_own_realm = push_context_for(L, rt, callback);
    set_context(L, rt, task);
    /* A driver may be working for others too, who would wait for its completion for ever. */
    if (kind == TASK_COMPLETION && !has_own_realm) task->has_realm = false;
  }
  if (n > 0) {
    lua_insert(L, -2);
    lua_setiuservalue(L, -2, TASK_ARGUMENTS);
  }
  schedule_new(L, rt, task);
  return task;
}

void task_start_fulfilling(lua_State *L, Runtime *rt, TaskKind kind, double delay, Index promise) {
  bool has_context =
      current_context(rt) != context_state(rt)->default_context && !is_real_kind(kind);
  Task *task = new_task(L, rt, kind, delay, has_context ? TASK_CONTEXT : TASK_SITE);
  lua_pushvalue(L, promise);
  lua_setiuservalue(L, -2, TASK_ACTION);
  task->is_promise = true;
  if (has_context) {
    context_push(L, rt);
    set_context(L, rt, task);
  }
  schedule_new(L, rt, task);
}

Task *task_new_completion(lua_State *L, Runtime *rt) {
  Task *task = new_task(L, rt, TASK_COMPLETION, 0, TASK_CONTEXT);
  lua_insert(L, -2);
  lua_setiuservalue(L, -2, TASK_ACTION);
  return task;
}

Task *task_new_own_completion(lua_State *L, Runtime *rt, Index callback, Index argument) {
  Task *task = new_task(L, rt, TASK_COMPLETION, 0, TASK_ARGUMENTS);
  Index index = lua_gettop(L);
  set_user_value(L, index, TASK_ACTION, callback);
  set_user_value(L, index, TASK_ARGUMENTS, argument);
  task->has_arguments = task->is_own = true;
  context_push(L, rt);
  set_context(L, rt, task);
  /* It is the driver's own, so closing the realm does not drop it. */
  task->has_realm = false;
  return task;
}
