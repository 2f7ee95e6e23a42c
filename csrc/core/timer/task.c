#include "task.h"

#include "../base/repair_list.h"
#include "../context/clock_choice.h"
#include "../promise/promise.h"
#include "../promise/queue.h"
#include "clock.h"
#include "heap.h"
#include "subclock.h"
#include "task_source.h"

void tasks_open(lua_State *L, Runtime *rt, TaskCounted task_counted) {
  Timers *timers = edit_timer_state(rt);
  timers->task_counted = task_counted;
  timers->program_clock.origin = system_clock();
  timers->frame_ms = 16.7;
  Task *lists[] = {&timers->ticks, &timers->completions, &timers->immediates, &timers->frames,
                   &timers->overdue};
  for (size_t i = 0; i < sizeof lists / sizeof(Task *); i++) list_init(lists[i]);
  timers->task_stack = new_root_stack(L, rt, ROOT_TASK_STACK, LUA_MINSTACK);
  lua_newtable(L);
  lua_xmove(L, timers->task_stack, 1);
}

static bool is_waiting(const Task *task) {
  return task->state == TASK_IN_HEAP || task->state == TASK_IN_LIST;
}

/* [-0, +0, m] */
static void compact_tasks(lua_State *L, Runtime *rt) {
  SlotMap *map = &edit_timer_state(rt)->tasks;
  lua_createtable(L, map->count, 0);
  tasks_push_table(L, rt);
  task_map_compact(L, map);
  lua_pop(timer_state(rt)->task_stack, 1);
  lua_xmove(L, timer_state(rt)->task_stack, 1);
}

void tasks_trim(lua_State *L, Runtime *rt) {
  if (!task_map_is_sparse(&timer_state(rt)->tasks)) return;
  compact_tasks(L, rt);
  clock_resize_heap(L, &edit_timer_state(rt)->program_clock);
  clock_resize_heap(L, &edit_timer_state(rt)->real_clock);
}

/* [-0, +1, -] */
static Realm *push_realm_of_task(lua_State *L, Index task) {
  lua_getiuservalue(L, task, TASK_CONTEXT);
  replace_with_user_value(L, CONTEXT_REALM);
  return lua_touserdata(L, -1);
}

/* [-0, +0, m] A realm knows its tasks, so that closing it can drop them. */
static void list_with_realm(lua_State *L, Index task) {
  push_realm_of_task(L, task);
  Index realm = lua_gettop(L);
  if (lua_getiuservalue(L, realm, REALM_TIMERS) == LUA_TNIL) {
    lua_newtable(L);
    if (lua_getiuservalue(L, realm, REALM_TIMERS) == LUA_TNIL) lua_pop(L, 1);
    set_user_value(L, realm, REALM_TIMERS, lua_gettop(L));
  }
  set_add(L, task);
  lua_settop(L, realm - 1);
}

/* [-0, +0, -] */
static void strike_from_realm(lua_State *L, Index task) {
  push_realm_of_task(L, task);
  if (replace_with_user_value(L, REALM_TIMERS) == LUA_TTABLE) {
    set_remove(L, task);
  }
  lua_pop(L, 1);
}

static void arm_timer(Task *timer, double now) {
  timer->deadline = now + timer->delay;
  heap_insert(&timer->clock->heap, timer);
}

static void link_task(Timers *timers, Task *task) {
  if (task->clock != NULL) {
    task->clock->timer_count++;
    arm_timer(task, clock_now(task->clock));
    return;
  }
  if (task->kind == TASK_FRAME && list_is_empty(&timers->frames)) clock_request_frame(timers);
  list_append(list_of(timers, task->kind), task);
}

static void unlink_task(Task *task) {
  if (task->state == TASK_IN_HEAP)
    heap_remove(&task->clock->heap, task);
  else
    list_remove(task);
  task->state = TASK_IDLE;
}

/* [-0, +0, -] */
HOT bool is_in_closed_realm(lua_State *L, Index index, const Task *task) {
  if (!task->has_realm) return false;
  lua_getiuservalue(L, index, TASK_CONTEXT);
  bool is_closed = ((const Context *)lua_touserdata(L, -1))->realm->is_closed;
  lua_pop(L, 1);
  return is_closed;
}

/* [-0, +0, m] */
static void count_in_scope(lua_State *L, Runtime *rt, Index index, const Task *task, int change) {
  if (task->has_scope) timer_state(rt)->task_counted(L, rt, index, change);
}

/* [-0, +0, m] For the program's clock, the real one, or NULL. */
static void reserve_in_heap(lua_State *L, Clock *clock) {
  while (clock != NULL && clock_is_full(clock)) clock_resize_heap(L, clock);
}

/* [-0, +0, m] */
static void add_to_runtime(lua_State *L, Runtime *rt, Index index, Task *task) {
  Timers *timers = edit_timer_state(rt);
  task->place = tasks_hold(L, rt, index);
  count_reference(timers, task, 1);
  link_task(timers, task);
}

/* [-0, +0, -] */
static void add_to_subclock(lua_State *L, Runtime *rt, Index index, Task *timer) {
  timer->clock->timer_count++;
  timer->deadline = subclock_now(timer->clock) + timer->delay;
  subclock_add(L, rt, index);
}

void task_schedule(lua_State *L, Runtime *rt, Index index, Task *task) {
  if (UNLIKELY(task->has_realm) && !is_in_closed_realm(L, index, task)) list_with_realm(L, index);
  if (UNLIKELY(task->has_subclock))
    subclock_reserve(L, rt, index);
  else
    reserve_in_heap(L, task->clock);
  if (task->state != TASK_IDLE || is_in_closed_realm(L, index, task)) return;
  if (UNLIKELY(task->has_subclock))
    add_to_subclock(L, rt, index, task);
  else
    add_to_runtime(L, rt, index, task);
  count_in_scope(L, rt, index, task, 1);
  if (UNLIKELY(rt->features & FEATURE_OBSERVED) && !is_real_kind(task->kind))
    task_observe(L, rt, "scheduled", index);
}

/* [-0, +0, -] Its scope goes on counting it. */
static void unschedule(lua_State *L, Runtime *rt, Index index, Task *task) {
  if (task->clock != NULL) task->clock->timer_count--;
  if (UNLIKELY(is_in_subclock(task))) {
    subclock_remove(L, rt, index);
  } else {
    unlink_task(task);
    count_reference(edit_timer_state(rt), task, -1);
    slot_map_remove(timer_state(rt)->task_stack, &edit_timer_state(rt)->tasks, 1, task->place);
  }
  if (UNLIKELY(task->has_realm)) strike_from_realm(L, index);
}

void task_refresh(lua_State *L, Runtime *rt, Index index) {
  Task *task = lua_touserdata(L, index);
  bool was_waiting = is_waiting(task);
  if (was_waiting) unschedule(L, rt, index, task);
  if (task->state == TASK_IDLE) task_schedule(L, rt, index, task);
  if (was_waiting) count_in_scope(L, rt, index, task, -1);
}

void task_cancel(lua_State *L, Runtime *rt, Index index) {
  Task *task = lua_touserdata(L, index);
  bool was_waiting = is_waiting(task);
  if (was_waiting) unschedule(L, rt, index, task);
  task->state = TASK_CANCELLED;
  if (was_waiting) count_in_scope(L, rt, index, task, -1);
  if (UNLIKELY(rt->features & FEATURE_OBSERVED) && was_waiting && !is_real_kind(task->kind))
    task_observe(L, rt, "unscheduled", index);
  if (task->is_own) return; /* Nobody else holds it, so it need not let go of anything. */
  clear_user_value(L, index, TASK_ACTION);
  if (task->has_arguments) clear_user_value(L, index, TASK_ARGUMENTS);
}

static void count_if_waiting(Runtime *rt, const Task *task, int change) {
  if (is_in_subclock(task))
    subclock_count_references(rt, task->clock, task->has_ref ? change : 0);
  else if (is_waiting(task))
    count_reference(edit_timer_state(rt), task, change);
}

void task_set_ref(Runtime *rt, Task *task, bool has_ref) {
  count_if_waiting(rt, task, -1);
  task->has_ref = has_ref;
  count_if_waiting(rt, task, 1);
}

/* [-0, +0, -] The time of the current frame, on the clock that the current context follows. */
static double find_frame_time(lua_State *L, const Runtime *rt) {
  if (!context_state(rt)->has_clocks) return timer_state(rt)->frame_time;
  Clock *clock = context_push_clock(L, rt);
  lua_pop(L, 1);
  return clock != NULL ? subclock_frame_time(rt, clock) : timer_state(rt)->frame_time;
}

/* [-0, +n, m] */
static int push_arguments(lua_State *L, const Runtime *rt, Index index, const Task *task) {
  if (task->kind == TASK_FRAME) {
    lua_pushnumber(L, find_frame_time(L, rt));
    return 1;
  }
  if (!task->has_arguments) return 0;
  lua_getiuservalue(L, index, TASK_ARGUMENTS);
  return task->is_own ? 1 : unpack_values(L);
}

/* [-0, +0, m] Returns false if a finalizer has cancelled or refreshed it in the meantime. */
static bool rearm_interval(lua_State *L, Runtime *rt, Index index, Task *task, double now) {
  if (UNLIKELY(task->has_subclock)) {
    subclock_reserve(L, rt, index);
    if (task->state != TASK_IN_LIST) return false;
    task->deadline = subclock_now(task->clock) + task->delay;
    subclock_put_back(L, rt, index);
  } else {
    list_remove(task);
    arm_timer(task, task->kind == TASK_INTERVAL ? now : clock_now(task->clock));
  }
  return true;
}

/* An interval is re-armed before its callback runs, so it keeps its pace and survives an error. */
bool task_run(lua_State *L, Runtime *rt, Index index, double now, bool offers_head_start) {
  Task *task = lua_touserdata(L, index);
  if (UNLIKELY(is_in_closed_realm(L, index, task))) {
    task_cancel(L, rt, index);
    return true;
  }
  if (task->kind == TASK_INTERVAL || task->kind == TASK_REAL_INTERVAL) {
    if (!rearm_interval(L, rt, index, task, now)) return true;
    count_in_scope(L, rt, index, task, 1);
  } else {
    unschedule(L, rt, index, task);
  }
  if (task->has_context) {
    lua_getiuservalue(L, index, TASK_CONTEXT);
    context_enter(L, rt);
    /* A completion outlives the realm, in which all that it started would be cancelled. */
    if (UNLIKELY(current_context(rt)->realm->is_closed)) context_reset(L, rt);
  }
  if (task->is_promise) {
    promise_resolve(L, rt, push_user_value(L, index, TASK_ACTION), 0);
    return true;
  }
  push_root(L, rt, ROOT_CATCHER);
  lua_getiuservalue(L, index, TASK_ACTION);
  int count = push_arguments(L, rt, index, task);
  /* The offer stands only within the protected call, so no error can leave it open. */
  default_queue(rt)->head_start = offers_head_start ? HEAD_START_OFFERED : HEAD_START_NONE;
  set_in_library_callback(rt, task->kind == TASK_COMPLETION);
  int status = call_without_await(L, rt, count, 0, index + 1, "a loop callback");
  set_in_library_callback(rt, false);
  queue_end_head_start(default_queue(rt));
  if (UNLIKELY(status == LUA_ERRMEM) && task->is_own && task->clock != NULL)
    repair_note(L, rt, index);
  count_in_scope(L, rt, index, task, -1);
  return status == LUA_OK;
}

void tasks_drop_ticks(lua_State *L, Runtime *rt, const Realm *realm) {
  const Task *ticks = &timer_state(rt)->ticks;
  for (Task *tick = ticks->next, *next; tick != ticks; tick = next) {
    next = tick->next;
    task_push(L, rt, tick);
    Index index = lua_gettop(L);
    if (realm == NULL || (tick->has_realm && push_realm_of_task(L, index) == realm)) {
      unschedule(L, rt, index, tick);
      count_in_scope(L, rt, index, tick, -1);
    }
    lua_settop(L, index - 1);
  }
}
